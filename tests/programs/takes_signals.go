// Takes every signal, works in three threads, and prints the CPU seconds of each kind of work.
// Given arguments, it only runs them as a command.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"
)

func threadSeconds() float64 {
	const threadClock = 3
	var time syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&time)), 0)
	return float64(time.Nano()) / 1e9
}

func step(x, i int) int { return x*x + i } // is inlined

// It has no frame, so the frame pointer alone would skip its caller.
//
//go:noinline
func leaf(x int) int {
	for i := 0; i < 100000; i++ {
		x = step(x, i)
	}
	return x
}

//go:noinline
func work(seconds float64) (x int) {
	for end := threadSeconds() + seconds; threadSeconds() < end; {
		x = leaf(x)
	}
	return x
}

//go:noinline
func light() { work(0.05) }

//go:noinline
func medium() { work(0.1) }

// Its stack is larger than any copy.
//
//go:noinline
func deep(levels int) byte {
	var room [2000]byte
	room[levels] = 1
	if levels == 0 {
		return byte(work(0.15))
	}
	return deep(levels-1) + room[levels/2]
}

func main() {
	signal.Notify(make(chan os.Signal, 1))
	if len(os.Args) > 1 {
		fmt.Println(exec.Command(os.Args[1], os.Args[2:]...).Run())
		return
	}
	lines := make(chan string)
	kinds := map[string]func(){"light": light, "medium": medium, "deep": func() { deep(60) }}
	for name, kind := range kinds {
		go func(name string, kind func()) {
			runtime.LockOSThread()
			start := threadSeconds()
			kind()
			lines <- fmt.Sprintln("main."+name, threadSeconds()-start)
		}(name, kind)
	}
	for range kinds {
		fmt.Print(<-lines)
	}
	os.Exit(3)
}
