package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// redrawPeriod is also how long work takes before it is worth a line.
const redrawPeriod = 200 * time.Millisecond

// Progress is one line that is drawn over and over. A nil one draws nothing. It is safe for concurrent use.
type Progress struct {
	out   io.Writer
	mu    sync.Mutex
	next  time.Time
	shown bool
}

// Is reports whether out is a terminal.
func Is(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// NewProgress returns nil unless out is a terminal.
func NewProgress(out io.Writer) *Progress {
	if !Is(out) {
		return nil
	}
	return &Progress{out: out, next: time.Now().Add(redrawPeriod)}
}

// Show is cheap enough to call for each unit of work. A total of zero is unknown.
func (p *Progress) Show(doing string, done, total int64) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(redrawPeriod), true
	if total > 0 {
		fmt.Fprintf(p.out, "\r\x1b[K%s: %d%%", doing, min(100, 100*done/total))
	} else {
		fmt.Fprintf(p.out, "\r\x1b[K%s: %d", doing, done)
	}
}

// Clear takes the line away, as it must be before anything else is written.
func (p *Progress) Clear() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next = time.Now().Add(redrawPeriod); p.shown {
		p.shown = false
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
