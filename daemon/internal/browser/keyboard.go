//go:build linux

package browser

import (
	"context"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/input"

	"github.com/towline-dev/towline/daemon/internal/keys"
)

// keyEvents presses a chord's keys in order, and lets them go in reverse.
func keyEvents(chord []keys.Key) (events []input.DispatchKeyEventParams) {
	var held int64
	for _, k := range chord {
		held |= k.Modifier
		if held&keys.Shift != 0 && strings.HasPrefix(k.Code, "Key") {
			k.Name, k.Text = strings.ToUpper(k.Name), strings.ToUpper(k.Text)
		}
		if held&^keys.Shift != 0 {
			k.Text = ""
		}
		events = append(events, input.DispatchKeyEventParams{
			Type: input.DispatchKeyEventTypeKeyDown, Modifiers: held,
			Key: k.Name, Code: k.Code, WindowsVirtualKeyCode: k.Number, Text: k.Text,
		})
	}
	for i, k := range slices.Backward(chord) {
		held &^= k.Modifier
		up := events[i]
		up.Type, up.Modifiers, up.Text = input.DispatchKeyEventTypeKeyUp, held, ""
		events = append(events, up)
	}
	return events
}

func (a *action) press(ctx context.Context) error {
	chords, err := keys.ParseChords(a.Keys)
	if err == nil && a.Ref != "" {
		_, err = a.apply(ctx, "focus", arguments{})
	}
	if err != nil {
		return err
	}
	return a.pressChords(ctx, chords...)
}

func (a *action) pressChords(ctx context.Context, chords ...[]keys.Key) error {
	for _, chord := range chords {
		for _, event := range keyEvents(chord) {
			if err := do(ctx, a.tab.session, input.DispatchKeyEvent, event); err != nil {
				return err
			}
		}
	}
	return nil
}

// typeText replaces a field's text.
func (a *action) typeText(ctx context.Context) error {
	enter, _ := keys.Named("Enter")
	erase, _ := keys.Named("Delete")
	r, err := a.apply(ctx, "prepareTyping", arguments{"text": a.Text})
	switch {
	case err != nil || r.Done:
	case a.Text == "":
		err = a.pressChords(ctx, []keys.Key{erase})
	default:
		err = do(ctx, a.tab.session, input.InsertText, input.InsertTextParams{Text: a.Text})
	}
	if err != nil || !a.Submit {
		return err
	}
	return a.pressChords(ctx, []keys.Key{enter})
}

func (a *action) choose(ctx context.Context) error {
	_, err := a.apply(ctx, "choose", arguments{"values": a.Values})
	return err
}
