package main

import (
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress shows what is being done: as a spinner on a terminal, and else as lines.
// It is for one goroutine at a time.
type progress struct {
	out      io.Writer
	terminal bool
	spinner  *progressbar.ProgressBar
}

func newProgress(out io.Writer) *progress {
	file, ok := out.(*os.File)
	return &progress{out: out, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

// show replaces what is shown. "" leaves the line empty.
func (p *progress) show(doing string) {
	if p.spinner != nil {
		_ = p.spinner.Finish() // nothing depends on it
		p.spinner = nil
	}
	switch {
	case doing == "":
	case p.terminal:
		p.spinner = progressbar.NewOptions(-1, progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(doing),
			progressbar.OptionSpinnerType(14), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	default:
		fmt.Fprintln(p.out, "...", doing)
	}
}
