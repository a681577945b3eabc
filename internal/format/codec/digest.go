package codec

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Digest hashes a canonical form of its parts, which is never decoded. Programs keep digests
// in Redis and in their own tables, so neither the form nor its rules may ever change.
//
// Each value is one of these tags and then what the comment says. A number is 8 bytes,
// big-endian, and a text is its length and its bytes. So no value's form starts another's.
const (
	tagNil      = '0'
	tagToNil    = '*' // the value; for a pointer that leads to nil
	tagNamed    = 'N' // a type's name, and the value
	tagFalse    = 'F'
	tagTrue     = 'T'
	tagPositive = '+' // a number; also for zero
	tagNegative = '-' // a number, in two's complement
	tagFloat    = 'f' // the bits of a float64
	tagComplex  = 'c' // two floats
	tagString   = 's' // a text
	tagBytes    = 'b' // a text
	tagList     = 'l' // a count, and the values
	tagMap      = 'm' // a count, and each key with its value, in the order of their bytes
	tagStruct   = 'r' // a count, and each field's name with its value, in the order of their names
	tagTime     = 't' // Unix seconds, and nanoseconds
	tagZone     = 'z' // a name, and an offset in seconds
	tagText     = 'x' // a text that gives the whole value back
	tagLabeled  = 'y' // a text that does not, and the value
)

// digestSize makes a collision cost about 2^100 tries, even for one who chooses both inputs.
const digestSize = 25

var (
	// The digest has one case and no punctuation, so a column, a URL or a shell keeps it as it is.
	digestText = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")
	// importPath matches what qualifies a type argument, as in "List[example.com/shop.Item]".
	importPath = regexp.MustCompile(`[^\[\],* ]*\.|·\d+`)

	errProcessBound = errors.New("it has meaning only inside one process; leave it out")
)

// Digest returns 40 characters that stand for the parts, or an error that names the path
// to one that has no canonical form.
func Digest(parts []any) (string, error) {
	d := digester{form: make([]byte, 0, 512), ancestors: map[visited]bool{}}
	for i, part := range parts {
		if err := d.value(reflect.ValueOf(&part).Elem(), true); err != nil {
			return "", withPath("make a key of", fmt.Sprintf("parts[%d]", i), err)
		}
	}
	sum := sha256.Sum256(d.form)
	return digestText.EncodeToString(sum[:digestSize]), nil
}

// digester is the state of one Digest.
type digester struct {
	form      []byte
	ancestors map[visited]bool // the pointers, slices and maps around the present value
	depth     int
}

func (d *digester) number(tag byte, n uint64) {
	d.form = binary.BigEndian.AppendUint64(append(d.form, tag), n)
}

func (d *digester) text(tag byte, text string) {
	d.number(tag, uint64(len(text)))
	d.form = append(d.form, text...)
}

// value appends an addressable value. dynamic says that no enclosing named type fixes its
// type. Its name then counts, or a query builder's Eq{"id": 1} would equal NotEq{"id": 1}.
func (d *digester) value(v reflect.Value, dynamic bool) error {
	t := v.Type()
	switch {
	case len(d.form) > MaxSize:
		return ErrTooLarge
	case t.Kind() == reflect.Interface:
		return d.follow(v, true)
	case (t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String) && t.PkgPath() == "": // predeclared, so without methods
		return d.walk(v, false)
	case isProcessBound(t) && !v.IsZero() || isProcessPackage(t) || t.NumMethod() > 0 && implements[context.Context](t):
		return fmt.Errorf("type %s: %w", t, errProcessBound)
	case dynamic && t.PkgPath() != "":
		d.text(tagNamed, bareName(t))
		dynamic = false
	}
	if done, err := d.byMeaning(v); done {
		return err
	}
	return d.walk(v, dynamic)
}

func isProcessBound(t reflect.Type) bool {
	return t.Kind() == reflect.Func || t.Kind() == reflect.Chan || t.Kind() == reflect.UnsafePointer
}

// isProcessPackage leaves out package unique, whose handles lead to their values.
func isProcessPackage(t reflect.Type) bool {
	return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic" || t.PkgPath() == "weak"
}

// bareName is the same after a type, or one of its type arguments, moves to another package.
func bareName(t reflect.Type) string {
	if !strings.Contains(t.Name(), "[") {
		return t.Name()
	}
	return importPath.ReplaceAllString(t.Name(), "")
}

func (d *digester) walk(v reflect.Value, dynamic bool) error {
	switch kind := v.Kind(); {
	case kind == reflect.Bool && v.Bool():
		d.form = append(d.form, tagTrue)
	case kind == reflect.Bool:
		d.form = append(d.form, tagFalse)
	case v.CanInt() && v.Int() < 0:
		d.number(tagNegative, uint64(v.Int()))
	case v.CanInt():
		d.number(tagPositive, uint64(v.Int()))
	case v.CanUint():
		d.number(tagPositive, v.Uint())
	case v.CanFloat():
		d.float(v.Float())
	case v.CanComplex():
		d.form = append(d.form, tagComplex)
		d.float(real(v.Complex()))
		d.float(imag(v.Complex()))
	case kind == reflect.String:
		d.text(tagString, v.String())
	case kind == reflect.Array:
		return d.list(v, dynamic)
	case kind == reflect.Struct:
		return d.fields(v, dynamic)
	default:
		return d.follow(v, dynamic)
	}
	return nil
}

// float writes -0 as 0, as == and SQL see it, and every NaN alike, since processors differ in its bits.
func (d *digester) float(f float64) {
	const quietNaN = 0x7ff8 << 48
	switch {
	case f == 0:
		d.number(tagFloat, 0)
	case math.IsNaN(f):
		d.number(tagFloat, quietNaN)
	default:
		d.number(tagFloat, math.Float64bits(f))
	}
}

// follow appends nil, or what an interface, pointer, slice or map refers to.
func (d *digester) follow(v reflect.Value, dynamic bool) error {
	if v.IsNil() {
		d.form = append(d.form, tagNil)
		return nil
	}
	d.depth++
	defer func() { d.depth-- }()
	if d.depth > maxDepth {
		return errTooDeep
	}
	if v.Kind() == reflect.Interface {
		return d.value(shallowCopy(v.Elem()), true)
	}
	self := visited{typ: v.Type(), a: v.UnsafePointer()}
	if v.Kind() == reflect.Slice {
		self.len = v.Len()
	}
	if d.ancestors[self] {
		return errCycle
	}
	d.ancestors[self] = true
	defer delete(d.ancestors, self)
	switch v.Kind() {
	case reflect.Slice:
		return d.list(v, dynamic)
	case reflect.Map:
		return d.entries(v, dynamic)
	}
	return d.pointee(v.Elem(), dynamic)
}

// pointee appends what a pointer leads to, as if it stood in the pointer's place.
func (d *digester) pointee(v reflect.Value, dynamic bool) error {
	start := len(d.form)
	if err := d.value(v, dynamic); err != nil {
		return err
	}
	if tag := d.form[start]; tag == tagNil || tag == tagToNil {
		d.form = slices.Insert(d.form, start, tagToNil)
	}
	return nil
}

func (d *digester) list(v reflect.Value, dynamic bool) error {
	if v.Type().Elem() == reflect.TypeFor[byte]() {
		d.text(tagBytes, alias(v.Bytes()))
		return nil
	}
	d.number(tagList, uint64(v.Len()))
	for i := range v.Len() {
		if err := d.value(v.Index(i), dynamic); err != nil {
			return under(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (d *digester) entries(m reflect.Value, dynamic bool) error {
	d.number(tagMap, uint64(m.Len()))
	start, ends := len(d.form), make([]int, 0, m.Len())
	for key, elem := range entriesOf(m) {
		err := d.value(key, dynamic)
		if err == nil {
			err = d.value(elem, dynamic)
		}
		if err != nil {
			return underKey(key, err)
		}
		ends = append(ends, len(d.form)-start)
	}
	unsorted, entries, from := bytes.Clone(d.form[start:]), make([][]byte, len(ends)), 0
	for i, end := range ends {
		entries[i], from = unsorted[from:end], end
	}
	slices.SortFunc(entries, bytes.Compare)
	d.form = d.form[:start]
	for _, entry := range entries {
		d.form = append(d.form, entry...)
	}
	return nil
}

func (d *digester) fields(v reflect.Value, dynamic bool) error {
	fields := digestedFields(v.Type())
	d.number(tagStruct, uint64(len(fields)))
	for _, f := range fields {
		d.text(tagString, f.Name)
		if err := d.value(exported(v.Field(f.Index[0])), dynamic); err != nil {
			return under("."+f.Name, err)
		}
	}
	return nil
}

// sortedFields holds the result of digestedFields for each of the program's types that it has seen.
var sortedFields sync.Map

func digestedFields(t reflect.Type) []reflect.StructField {
	if known, ok := sortedFields.Load(t); ok {
		return known.([]reflect.StructField)
	}
	fields := slices.DeleteFunc(fieldsOf(t), func(f reflect.StructField) bool { return isProtoCache(t, f.Name) })
	slices.SortFunc(fields, func(a, b reflect.StructField) int { return strings.Compare(a.Name, b.Name) })
	sortedFields.Store(t, fields)
	return fields
}
