// Maps a file over the program's coverage counters, so that they survive however it ends.
//
// runtime.py adds this file to Go's internal/coverage, which only an instrumented program imports. That package is
// initialized before os and time, and so before nearly all of the program. Every process adds to the same file.
// No descriptor stays open, and nothing is printed.
//
// FUZZGEN_COUNTERS=layout also lets Go write its own files. FUZZGEN_COUNTERS=dump leaves everything to Go.

package coverage

import (
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// The linker defines these two at the ends of the counters, which are the last part of the .noptrbss section.

//go:linkname fuzzgenStart runtime.covctrs
var fuzzgenStart [0]byte

//go:linkname fuzzgenEnd runtime.ecovctrs
var fuzzgenEnd [0]byte

// The linker sorts the rest of that section by size. If this is its largest variable, then no other shares a page
// with the counters. It is never touched, so it takes no memory.
var fuzzgenPadding [64 << 20]byte

// FuzzgenReplacesFiles is whether Go must not write its own coverage files.
var FuzzgenReplacesFiles bool

func init() {
	mode, _ := syscall.Getenv("FUZZGEN_COUNTERS")
	FuzzgenReplacesFiles = mode == ""
	if mode != "dump" {
		fuzzgenShareCounters()
	}
}

func fuzzgenShareCounters() {
	page := uintptr(syscall.Getpagesize())
	start := uintptr(unsafe.Pointer(&fuzzgenStart))
	padding := uintptr(unsafe.Pointer(&fuzzgenPadding))
	if start-padding-unsafe.Sizeof(fuzzgenPadding) >= unsafe.Sizeof(uint64(0)) {
		return
	}
	first := start &^ (page - 1)
	size := uintptr(unsafe.Pointer(&fuzzgenEnd)) - first

	folder, _ := syscall.Getenv("GOCOVERDIR")
	if folder == "" {
		folder = fuzzgenDefaultFolder
	}
	path := folder + "/" + strconv.Itoa(int(size)) + ".counters"
	file, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CREAT|syscall.O_CLOEXEC, 0644)
	if err != nil {
		return
	}
	defer syscall.Close(file)
	syscall.Fchmod(file, 0644) // whatever the umask
	if syscall.Ftruncate(file, int64(size)) != nil {
		return
	}
	const access = syscall.PROT_READ | syscall.PROT_WRITE
	shared, err := syscall.Mmap(file, 0, int(size), access, syscall.MAP_SHARED)
	if err != nil {
		return
	}
	words := (size - (start - first)) / 4
	fuzzgenAddEarlyCounts(
		unsafe.Slice((*uint32)(unsafe.Pointer(&shared[0])), size/4)[size/4-words:],
		unsafe.Slice((*uint32)(unsafe.Pointer(&fuzzgenStart)), words),
	)
	syscall.Munmap(shared)
	syscall.RawSyscall6(syscall.SYS_MMAP, first, size, access, syscall.MAP_SHARED|syscall.MAP_FIXED, uintptr(file), 0)
}

// Adds to the file what ran in packages that were initialized before this one.
// A function that has run has a header, which starts with the number of its counters, and then those counters.
func fuzzgenAddEarlyCounts(shared, private []uint32) {
	for at := 0; at < len(private); {
		if private[at] == 0 {
			at++
			continue
		}
		counters := at + FirstCtrOffset
		end := counters + int(private[at])
		copy(shared[at:counters], private[at:counters])
		for at = counters; at < end; at++ {
			atomic.AddUint32(&shared[at], private[at])
		}
	}
}
