// Works in several goroutines while the collector runs, then runs its arguments as a command.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
)

//go:noinline
func crunch(steps int) int {
	x := 1
	for i := 0; i < steps; i++ {
		x = (x*31 + i) % 1009
	}
	return x
}

func main() {
	var group sync.WaitGroup
	results := make([]int, 8)
	for i := range results {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			results[i] = crunch(25000000 + i)
			runtime.GC()
		}(i)
	}
	group.Wait()
	fmt.Println(results)
	if len(os.Args) > 1 {
		output, err := exec.Command(os.Args[1], os.Args[2:]...).CombinedOutput()
		fmt.Println(string(output), err)
	}
	os.Exit(3)
}
