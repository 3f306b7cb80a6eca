package history

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrDamaged is the error for a history, or a run in it, that is not as it was written.
var ErrDamaged = errors.New("is damaged")

func damage(detail string) error { return fmt.Errorf("%w (%s)", ErrDamaged, detail) }

type panicError struct{ error }

func (e panicError) Unwrap() error { return e.error }

// guard turns a panic into an error. A page that goes bad after the file was checked makes bbolt
// panic, or read outside its mapping.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, isFault := cause.(interface{ Addr() uintptr }); isFault {
			cause = "a page of it cannot be read"
		}
		if cause != nil {
			err = panicError{damage(fmt.Sprint(cause))}
		}
	}()
	return use()
}
