// Command agents serves a simulated network until its standard input ends. It prints the address
// to give probemeshctl as --mesh.
//
//	agents AGENT-TOKEN-FILE '{"Nodes": 1000, "Faults": [{"Kind": "firewall", "Node": 7}]}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab/simulation"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func main() {
	if err := serve(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "simulated agents:", err)
		os.Exit(1)
	}
}

func serve(args []string) error {
	if len(args) != 2 {
		return errors.New(`want an agent's token file, and a network such as '{"Nodes": 100}'`)
	}
	token, err := trust.LoadAgent(args[0])
	if err != nil {
		return err
	}
	var network simulation.Network
	decoder := json.NewDecoder(strings.NewReader(args[1]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&network); err != nil {
		return fmt.Errorf("reading the network: %w", err)
	}
	seed, err := network.Serve(context.Background(), token.Identity(), slog.Default())
	if err != nil {
		return err
	}
	fmt.Println(seed)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
