package nodes_test

import (
	"context"
	"fmt"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Check what a user typed before connecting.
func Example() {
	for _, address := range []string{"core@[fd00::1]:2222", "master-0:ssh"} {
		if err := nodes.CheckAddress(address); err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(address, "is well formed")
	}
	// Output:
	// core@[fd00::1]:2222 is well formed
	// "master-0:ssh" is not [USER@]HOST[:PORT]: the port must be a number from 1 to 65535
}

func ExampleDialer_Connect() {
	ctx := context.Background()
	dialer, err := nodes.NewDialer(nodes.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer dialer.Close()
	node, err := dialer.Connect(ctx, "core@master-0")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer node.Close()
	size, err := node.Run(ctx, nodes.Command{Script: `du -sh "$1"`, Args: []string{node.Path("/var/lib/etcd")}, ReadOnly: true})
	fmt.Println(string(size), err)
}
