package search

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
)

// needle finds a literal. If that has a rare byte, bytes.IndexByte finds it at the speed
// of memory. Otherwise it would stop too often, and two bytes are sought together.
type needle struct {
	text []byte
	fold bool
	// rarest and second are offsets in text.
	rarest, second int
	byPair         bool
}

// commonBytes lists the bytes of source code and prose, roughly by falling frequency.
const commonBytes = " \tetrnaois0cl,dup.x)(fm/g=_\"h1:bvAS2yETRICO{}" +
	"NPLMD346w8FUk-5V*B[]79G;HX!&'W<>z+YK\\q%|Zj#Q$`J?@^~"

// firstRare is the rarity from which a byte comes less than once in about 200.
const firstRare = 36

func rarity(b byte) int {
	if rank := strings.IndexByte(commonBytes, b); rank >= 0 {
		return rank
	}
	return len(commonBytes)
}

// needles needs a literal of at least two bytes.
func (l literal) needles() []needle {
	n := needle{text: []byte(l.text), fold: l.fold, second: 1}
	for i := 1; i < len(n.text); i++ {
		if rarity(n.text[i]) > rarity(n.text[n.rarest]) {
			n.rarest, n.second = i, n.rarest
		} else if rarity(n.text[i]) > rarity(n.text[n.second]) {
			n.second = i
		}
	}
	rarest := n.text[n.rarest]
	n.byPair = rarity(rarest) < firstRare || l.fold && 'a' <= rarest && rarest <= 'z'
	needles := []needle{n}
	// Two ASCII letters have a third form: the long s and the Kelvin sign.
	for _, forms := range []string{"s\u017f", "k\u212a"} {
		if l.fold && strings.Contains(l.text, forms[:1]) {
			needles = append(needles, needle{text: []byte(forms[1:])})
		}
	}
	return needles
}

// quickerThanAutomaton reports whether a pass over the text for each needle is worth it.
func quickerThanAutomaton(needles []needle) bool {
	const byteCost, pairCost, automatonCost = 1, 3, 12
	cost := 0
	for _, n := range needles {
		if n.byPair {
			cost += pairCost
		} else {
			cost += byteCost
		}
	}
	return cost <= automatonCost
}

// find returns where the needle next starts, or len(data).
func (n *needle) find(data []byte, from int) int {
	for ; from+len(n.text) <= len(data); from++ {
		from += n.skip(data[from:])
		if from+len(n.text) > len(data) {
			break
		}
		if candidate := data[from : from+len(n.text)]; n.fold {
			if candidate[0]|caseBit == n.text[0]|caseBit && bytes.EqualFold(candidate, n.text) {
				return from
			}
		} else if candidate[0] == n.text[0] && bytes.Equal(candidate, n.text) {
			return from
		}
	}
	return len(data)
}

// caseBit is all that differs between the two cases of an ASCII letter.
const caseBit = 0x20

// skip counts the bytes at which the needle cannot start, in data that is at least as long as it.
func (n *needle) skip(data []byte) int {
	if !n.byPair {
		if i := bytes.IndexByte(data[n.rarest:], n.text[n.rarest]); i >= 0 {
			return i
		}
		return len(data)
	}
	const eachByte = 0x0101010101010101
	var ignored uint64
	if n.fold {
		ignored = caseBit * eachByte
	}
	wantA, wantB := uint64(n.text[n.rarest])*eachByte, uint64(n.text[n.second])*eachByte
	length := len(data) - max(n.rarest, n.second)
	a, b := data[n.rarest:][:length], data[n.second:][:length]
	// Eight places at a time: a byte of differs is zero where both bytes are right, and taking one from it borrows.
	at := 0
	for ; at <= length-8; at += 8 {
		differs := (binary.LittleEndian.Uint64(a[at:at+8]) ^ wantA) | (binary.LittleEndian.Uint64(b[at:at+8]) ^ wantB)
		differs &^= ignored
		if zeros := (differs - eachByte) &^ differs & (0x80 * eachByte); zeros != 0 {
			return at + bits.TrailingZeros64(zeros)/8
		}
	}
	return at
}
