// Package inotify reports changes in directories. Unlike a channel of events, it
// can be drained: once [Watcher.Drain] returns, every change made before the
// call has been reported.
package inotify

// Event is a change to a name in a watched directory, or to the directory
// itself if Name is empty.
type Event struct {
	Watch int
	Name  string
	// Listing means that the name came or went, and Written that its file was written.
	Listing, Written bool
}

// merge leaves one event for each name, where its first was. It works in place.
func merge(events []Event) []Event {
	merged, at := events[:0], map[Event]int{}
	for _, event := range events {
		name := Event{Watch: event.Watch, Name: event.Name}
		if i, found := at[name]; found {
			merged[i].Listing = merged[i].Listing || event.Listing
			merged[i].Written = merged[i].Written || event.Written
		} else {
			at[name] = len(merged)
			merged = append(merged, event)
		}
	}
	return merged
}
