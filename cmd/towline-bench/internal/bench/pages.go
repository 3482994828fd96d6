//go:build linux

package bench

import (
	"fmt"
	"strings"
)

// pageFrame surrounds each of the browser suite's pages.
const pageFrame = `<!doctype html><title>Orchard</title><link rel="icon" href="data:,">
<div id="root"><header><nav>
<a href="/form">Order</a> <a href="/article">Guide</a> <a href="/table">Stock</a></nav></header>
<main><button onclick="nextSibling.textContent++">Count</button><output>0</output>%s</main>
<footer>The end</footer></div>`

func repeated(count int, format string) string {
	var html strings.Builder
	for i := range count {
		fmt.Fprintf(&html, format, i)
	}
	return html.String()
}

func formPage() string {
	fields := repeated(12,
		`<div><label for="f%[1]d">Field %[1]d</label><div><input id="f%[1]d" value="%[1]d"></div></div>`)
	return `<h1>Order</h1><form>` + fields + `<select aria-label="Crate">` + repeated(8, `<option>Crate %d`) +
		`</select><label><input type="checkbox"> Deliver</label><button>Send</button></form>`
}

func articlePage() string {
	return `<article><h1>Guide</h1>` + repeated(60, `<section><h2>Week %[1]d</h2>
<p>Prune the <em>older</em> trees before the buds swell, and water the young ones in the evening.
The <a href="/article#%[1]d">notes for week %[1]d</a> say how much, by soil and by weather.</p>
<ul><li>Check the stakes</li><li>Clear the grass from row %[1]d</li></ul></section>`) + `</article>`
}

func tablePage(rows int) string {
	return `<h1>Stock</h1><table><tr><th>Pick<th>Lot<th>Fruit<th>Crates<th>Action</tr>` + repeated(rows,
		`<tr><td><input type="checkbox" aria-label="Pick %[1]d"><td><a href="/table#%[1]d">Lot %[1]d</a>
<td>Plums<td>%[1]d<td><button>Sell</button></tr>`) + `</table>`
}
