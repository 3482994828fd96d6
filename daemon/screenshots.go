//go:build linux

package daemon

import (
	"slices"
	"sync"
)

// keptScreenshotBytes bounds the screenshots that are kept for the owner. The oldest go first.
const keptScreenshotBytes = 16 << 20

type screenshots struct {
	mu    sync.Mutex
	kept  []screenshot
	bytes int
}

type screenshot struct {
	request int64
	image   []byte
}

func (s *screenshots) add(request int64, image []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = append(s.kept, screenshot{request, image})
	s.bytes += len(image)
	for s.bytes > keptScreenshotBytes {
		s.bytes -= len(s.kept[0].image)
		s.kept = slices.Delete(s.kept, 0, 1)
	}
}

// Screenshot returns the PNG or JPEG that the numbered request took, or nil. The latest 16 MiB
// of them are kept, in memory, by a daemon that is not hosted and has a Config.OnEvent.
func (d *Daemon) Screenshot(request int64) []byte {
	s := &d.record.screenshots
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.kept {
		if kept.request == request {
			return kept.image
		}
	}
	return nil
}
