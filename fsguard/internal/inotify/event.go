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
	// Attrib means that its mode or times were set.
	Attrib bool
	// Made means that the first thing to happen was that the name came, and IsDir that a directory had it then.
	Made, IsDir bool
	// FromWatch and FromName say where it was last renamed from, if that is watched too.
	FromWatch int
	FromName  string
	// cookie is shared by the two halves of a rename.
	cookie uint32
}

// merge leaves one event for each name, where its first was. It works in place.
func merge(events []Event) []Event {
	merged, at := events[:0], map[Event]int{}
	sources := map[uint32]Event{}
	for _, event := range events {
		name := Event{Watch: event.Watch, Name: event.Name}
		if event.cookie != 0 && event.Made {
			event.FromWatch, event.FromName = sources[event.cookie].Watch, sources[event.cookie].Name
		} else if event.cookie != 0 {
			sources[event.cookie] = name
		}
		if i, found := at[name]; found {
			merged[i].Listing = merged[i].Listing || event.Listing
			merged[i].Written = merged[i].Written || event.Written
			merged[i].Attrib = merged[i].Attrib || event.Attrib
			if event.Listing {
				merged[i].FromWatch, merged[i].FromName = event.FromWatch, event.FromName
			}
		} else {
			at[name] = len(merged)
			merged = append(merged, event)
		}
	}
	return merged
}
