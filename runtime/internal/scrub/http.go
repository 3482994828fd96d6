package scrub

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

// AskForReadable takes from a request what would make its response one that cannot be scrubbed.
func AskForReadable(r *http.Request) {
	encoding := "identity"
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	r.Header.Set("Accept-Encoding", encoding)
	r.Header.Del("Sec-WebSocket-Extensions") // compression
	if !isWebSocket(r.Header) {
		r.Header.Del("Upgrade")
		r.Header.Del("Connection")
	}
}

func isWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}

// Response scrubs the header of a response, and has its body and trailer scrubbed as they are read. The body
// is then no longer compressed. An error, which quotes nothing, means that the response must not be passed on.
func (s *Scrubber) Response(response *http.Response) error {
	response.Status = ""
	s.header(response.Header)
	s.header(response.Trailer)
	if response.StatusCode == http.StatusSwitchingProtocols {
		conn, writable := response.Body.(io.ReadWriteCloser)
		if !writable || !isWebSocket(response.Header) {
			return errors.New("it switched to a protocol other than WebSocket")
		}
		response.Body = newWebSocket(conn, s)
		return nil
	}
	isEmpty := response.ContentLength == 0 || response.StatusCode == http.StatusNotModified
	if response.Request.Method == http.MethodHead || isEmpty {
		response.Body.Close()
		response.Body = http.NoBody
		return nil
	}
	source, err := decompressed(response)
	if err != nil {
		return err
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length") // a placeholder's length is not the value's
	response.ContentLength = -1
	response.Body = &body{response: response, raw: response.Body, source: source, stream: stream{scrubber: s}}
	return nil
}

func decompressed(response *http.Response) (io.Reader, error) {
	raw := response.Body
	switch strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return raw, nil
	case "gzip", "x-gzip":
		return &lazyReader{open: func() (io.Reader, error) { return gzip.NewReader(raw) }}, nil
	case "deflate":
		return &lazyReader{open: func() (io.Reader, error) { return zlib.NewReader(raw) }}, nil
	}
	return nil, errors.New("it compressed its answer in a way that was not asked for")
}

// lazyReader lets a response's header through before the first bytes of its body have come.
type lazyReader struct {
	open   func() (io.Reader, error)
	opened io.Reader
}

func (r *lazyReader) Read(data []byte) (int, error) {
	if r.opened == nil {
		opened, err := r.open()
		if err != nil {
			return 0, err
		}
		r.opened = opened
	}
	return r.opened.Read(data)
}

func (s *Scrubber) header(header http.Header) {
	for name, values := range header {
		if s.Text(name) != name {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = s.Text(value)
		}
	}
}

type body struct {
	response *http.Response
	raw      io.Closer
	source   io.Reader
	stream   stream
	// ready is what was scrubbed and not yet read. It lies in buffer.
	ready, buffer []byte
	err           error
}

func (b *body) Read(data []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(data) > 0 {
		var n int
		n, b.err = b.source.Read(data)
		// What is held when a response breaks off may be most of a value, so it is dropped.
		b.buffer = b.stream.next(b.buffer[:0], data[:n], b.err != io.EOF)
		b.ready = b.buffer
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(data, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

func (b *body) Close() error {
	err := b.raw.Close()
	b.stream.scrubber.header(b.response.Trailer)
	return err
}

// ResponseWriter scrubs informational responses, such as 103, which a reverse proxy passes straight on.
type ResponseWriter struct {
	http.ResponseWriter
	Scrubber *Scrubber
}

// WriteHeader implements http.ResponseWriter.
func (w *ResponseWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		w.Scrubber.header(w.Header())
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an http.ResponseController flush and hijack.
func (w *ResponseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
