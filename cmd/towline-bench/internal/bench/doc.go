// Package bench measures Towline and its peers, interleaved in one run so that
// a drift in the machine's speed touches both alike. It checks every answer: a
// wrong one ends the run, while a missed target is only reported.
package bench
