package dashboard

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed chart.js
	chartScript string
	//go:embed page.js
	pageScript string
)

type document struct {
	html   []byte
	policy string // lets the page run its own script and style, and ask its own origin
}

var page = sync.OnceValue(func() document {
	// Browsers hash text after making its line ends LF, whatever a checkout made them.
	css := strings.ReplaceAll(style, "\r", "")
	script := strings.ReplaceAll(chartScript+pageScript, "\r", "")
	html := strings.NewReplacer("<style></style>", "<style>"+css+"</style>", "<script></script>", "<script>"+script+"</script>").Replace(markup)
	return document{[]byte(html), "default-src 'none'; script-src " + digest(script) + "; style-src " + digest(css) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"}
})

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
