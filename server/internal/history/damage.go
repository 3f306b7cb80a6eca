package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

// ErrDamaged is the error for a history, or a run in it, that is not as it was written.
var ErrDamaged = errors.New("is damaged")

func damage(detail string) error { return fmt.Errorf("%w (%s)", ErrDamaged, detail) }

type panicError struct{ error }

func (e panicError) Unwrap() error { return e.error }

// guard turns a panic into an error. bbolt trusts its file: a bad page makes it panic, or read outside its mapping.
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

// checkPages refuses a file in which a write could destroy more. bbolt's own check runs on a
// goroutine that guard does not cover, so all that it will touch is touched here first.
func checkPages(tx *bbolt.Tx, handle *os.File) error {
	info, err := handle.Stat()
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return damage(fmt.Sprintf("it is cut short, at %d of %d bytes", info.Size(), tx.Size()))
	}
	for id, pages := 0, int(tx.Size())/tx.DB().Info().PageSize; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id += page.OverflowCount; id >= pages {
			return damage(fmt.Sprintf("page %d runs past its end", page.ID))
		}
	}
	if err := checkKeys(tx.Cursor().Bucket()); err != nil {
		return err
	}
	for problem := range tx.Check(bbolt.WithKVStringer(lengthOnly{})) {
		if err == nil {
			err = damage(problem.Error())
		}
	}
	return err
}

// lengthOnly names keys and values without reading them, since a damaged length leads out of the file.
type lengthOnly struct{}

func (lengthOnly) KeyToString(key []byte) string       { return fmt.Sprintf("of %d bytes", len(key)) }
func (l lengthOnly) ValueToString(value []byte) string { return l.KeyToString(value) }

// checkKeys finds each key both by walking and by searching, which reads those of branch pages too.
func checkKeys(bucket *bbolt.Bucket) error {
	return bucket.ForEach(func(key, value []byte) error {
		if len(key) > len(metaBucket) { // No key is longer. What follows this one is no bucket, and a cursor could circle in it.
			return damage("a key is too long")
		}
		if found, _ := bucket.Cursor().Seek(key); !bytes.Equal(bytes.Clone(key), found) {
			return damage("its keys are out of order")
		}
		if value != nil {
			return nil
		}
		return checkKeys(bucket.Bucket(key))
	})
}
