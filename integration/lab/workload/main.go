// Command workload is every pod of the lab's production shape that Kubernetes does not bring itself.
//
//	workload network NODE   keep the node's routes and CNI configuration in step with the Nodes
//	workload webhook DIR    serve the admission webhook, with the certificate in DIR
//	workload serve DIR      answer with a word that is made once and kept in DIR
//	workload get URL        print one answer
//	workload poll URL...    ask again and again, and log each result
package main

import (
	"fmt"
	"log"
	"os"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: workload network|webhook|serve|get|poll ARGUMENT...")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(mode string, args []string) error {
	switch mode {
	case "network":
		return routePods(args[0])
	case "webhook":
		return serveWebhook(args[0])
	case "serve":
		return serveWord(args[0])
	case "get":
		answer, err := get(args[0])
		fmt.Println(answer)
		return err
	case "poll":
		poll(args)
	}
	return fmt.Errorf("there is no mode %q", mode)
}
