package ui

import (
	"slices"
	"strings"
)

// table has its titles in the first row. A pipe always gets every column, with each row on one line.
type table struct {
	rows [][]string
	// spare names the columns that a narrow terminal can do without, the least useful first.
	spare []string
	// remarks says that the last column is prose, which moves under its row if it does not fit.
	remarks bool
	// narrow, if it is set, is shown instead on a terminal that is too narrow even without the spare columns.
	narrow Text
}

func (p *Text) table(t table) {
	for _, row := range t.rows {
		for i := range row {
			row[i] = clean(row[i])
		}
	}
	if len(t.rows) > 0 {
		*p = append(*p, t)
	}
}

const gutter = 2

func (t table) render(s screen) string {
	widths, fits := t.widths(s)
	if !fits && t.narrow != nil {
		return t.narrow.render(s)
	}
	last := len(t.rows[0]) - 1
	var out strings.Builder
	for i, row := range t.rows {
		var line, below string
		for column, cell := range row[:last] {
			if widths[column] > 0 {
				line += cell + strings.Repeat(" ", widths[column]-columns(cell))
			}
		}
		if t.remarks && i > 0 && s.width > 0 && row[last] != "" && columns(line+row[last]) > s.width {
			below = paragraph{label: "  ", text: row[last]}.render(s)
		} else {
			line += row[last]
		}
		if line = strings.TrimRight(line, " "); i == 0 {
			line = s.paint(strong, line)
		}
		out.WriteString(line + "\n" + below)
	}
	return out.String()
}

// widths include the gutter, and are 0 for the columns that are left out.
func (t table) widths(s screen) (widths []int, fits bool) {
	titles := t.rows[0]
	widths = make([]int, len(titles))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(cell)+gutter)
		}
	}
	if last := len(titles) - 1; t.remarks {
		widths[last] = columns(titles[last]) + gutter
	}
	total := -gutter
	for _, width := range widths {
		total += width
	}
	for _, title := range t.spare {
		if i := slices.Index(titles, title); s.width > 0 && total > s.width {
			total, widths[i] = total-widths[i], 0
		}
	}
	return widths, s.width == 0 || total <= s.width
}
