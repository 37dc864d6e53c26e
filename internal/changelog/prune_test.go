package changelog

import (
	"testing"
	"time"
)

func TestAnArchivedChangeLogIsPruned(t *testing.T) {
	s := newScribe(t)
	s.write(1*minute, 9*minute) // 11 to 19
	watched, unwatched := s.backup(4*minute+halfPast, 14), s.backup(6*minute, 19)
	log := s.read(t)
	for i := range log[0].segments {
		log[0].segments[i].Archived, log[0].segments[i].Size = true, maxSegment+1 // No attempt to read it succeeds.
	}
	trim := log.TrimBefore(t.Context(), s.time(8*minute), append(s.bases, watched, unwatched), time.Now())
	if len(trim.Needed) != 1 || trim.Needed[0] != watched || trim.Segments() != 4 {
		t.Errorf("%d segments go, and the rest needs %+v", trim.Segments(), trim.Needed)
	}
}
