package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/examples/shop/catalog"
)

const maxBody = 16 << 10

// endpoint returns what to send as JSON, or an error.
type endpoint func(*http.Request) (any, error)

// refusal is an error that is the client's to mend.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func badRequest(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func reply(success int, e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status := success
		body, err := e(r)
		if err != nil {
			var message string
			status, message = explain(err)
			body = map[string]string{"error": message}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
	}
}

// explain says what a client is told. The database's own errors are not for clients.
func explain(err error) (status int, message string) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status, r.message
	}
	switch {
	case errors.Is(err, seawall.ErrDegraded):
		return http.StatusServiceUnavailable, "the shop is degraded, and serves only what is cached"
	case errors.Is(err, seawall.ErrUnavailable), errors.Is(err, seawall.ErrClosed), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable, "the catalogue is unavailable; try again"
	case errors.Is(err, seawall.ErrNotFound):
		return http.StatusNotFound, "no such product"
	case errors.Is(err, catalog.ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, catalog.ErrExists):
		return http.StatusConflict, err.Error()
	}
	slog.Error("a request failed", "error", err)
	return http.StatusInternalServerError, "internal error"
}

// decode reads a body that is one JSON object with no unknown field.
func decode(r *http.Request, into any) error {
	text, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	if err != nil {
		return badRequest("reading the body: %v", err)
	}
	if len(text) > maxBody {
		return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", maxBody)}
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return badRequest("%s cannot be a JSON %s", wrong.Field, wrong.Value)
		}
		return badRequest("the body must be a JSON object with this endpoint's fields: %v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body goes on after its JSON object")
	}
	return nil
}

func number(name, text string, limit int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 || n > limit {
		return 0, badRequest("%s must be a whole number from 1 to %d, not %.40q", name, limit, text)
	}
	return n, nil
}
