package backend

import "strings"

// maxComplaint is how much is kept of a program's standard error.
const maxComplaint = 4 << 10

// Complaint keeps the start of what a program writes to its standard error.
type Complaint struct{ data []byte }

func (c *Complaint) Write(data []byte) (int, error) {
	room := maxComplaint - len(c.data)
	c.data = append(c.data, data[:min(len(data), room)]...)
	return len(data), nil
}

// String returns it as one line.
func (c *Complaint) String() string { return strings.Join(strings.Fields(string(c.data)), " ") }
