package run

import (
	"testing"
	"time"
)

func TestARPWaitsThatFitOnlyApartAreRefused(t *testing.T) {
	r, wait := &run{timeout: 2 * time.Minute}, 66*time.Second
	if err := r.checkARPWait(nil, wait, time.Second); err != nil {
		t.Errorf("one wait is refused: %v", err)
	}
	if r.checkARPWait(nil, wait, wait) == nil {
		t.Error("a run is let go on, although the coordinator's own wait has left it too little time")
	}
	if err := r.checkARPWait(nil, 0, 3*time.Minute); err != nil {
		t.Errorf("a run that is out of time for another reason is refused: %v", err)
	}
}
