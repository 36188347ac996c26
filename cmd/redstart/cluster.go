package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/redstart-db/redstart/internal/config"
	"github.com/redstart-db/redstart/internal/network/peerlink"
	"github.com/redstart-db/redstart/internal/tool/clusterctl"
	"github.com/redstart-db/redstart/internal/tool/progress"
)

// connectionFlags holds the credentials and TLS options for connections to servers.
type connectionFlags struct {
	User     string `help:"User to log in as."`
	Password string `short:"a" env:"REDISCLI_AUTH" help:"Password to log in with."`
	TLS      bool   `help:"Connect with TLS."`
	CACert   string `name:"cacert" type:"existingfile" help:"CA certificates to trust, in PEM."`
	Cert     string `type:"existingfile" help:"Client certificate, in PEM."`
	Key      string `type:"existingfile" help:"Its private key, in PEM."`
}

func (flags connectionFlags) dial(ctx context.Context, addr string) (net.Conn, error) {
	c := config.Default()
	c.MasterUser, c.MasterAuth = flags.User, flags.Password
	// Any certificate flag implies TLS, so that the password is not sent in plaintext.
	c.TLSReplication = flags.TLS || flags.CACert+flags.Cert+flags.Key != ""
	c.TLSCACertFile, c.TLSCertFile, c.TLSKeyFile = flags.CACert, flags.Cert, flags.Key
	return peerlink.Dial(ctx, c, addr)
}

type anyNode struct {
	Node string `arg:"" help:"Address of any node."`
}

type anyMember struct {
	Node string `arg:"" help:"Address of any member of the group or shard."`
}

type dryRun struct {
	DryRun bool `help:"Check the change and show its plan, but do not make it."`
}

type clusterArgs struct {
	connectionFlags
	Timeout time.Duration `default:"10m" help:"How long to wait for a change to be complete."`

	Status struct {
		anyNode
		JSON bool `help:"Print JSON."`
	} `cmd:"" help:"Show a cluster's shards and slot migrations, or a group's members. Fails if a primary is missing."`

	Create struct {
		Nodes    []string `arg:"" help:"Addresses of empty nodes that run with cluster-enabled yes."`
		Replicas int      `required:"" placeholder:"0|2|4" help:"Replicas in each shard."`
		dryRun
	} `cmd:"" group:"Shards" help:"Create a cluster from empty nodes."`
	AddShard struct {
		anyNode
		New      []string `arg:"" help:"Addresses of empty nodes, for one shard or more."`
		Replicas *int     `placeholder:"0|2|4" help:"Replicas in each new shard. The default is as in the first shard."`
		dryRun
	} `cmd:"" group:"Shards" help:"Add shards, and migrate their share of the slots to them."`
	RemoveShard struct {
		anyNode
		Shard string `arg:"" help:"The shard's ID, or the address of a member."`
		dryRun
	} `cmd:"" group:"Shards" help:"Migrate a shard's slots to the other shards. Its servers then stop."`
	Rebalance struct {
		anyNode
		dryRun
	} `cmd:"" group:"Shards" help:"Balance the slots, migrating as few as possible."`
	Cancel struct {
		anyNode
		dryRun
	} `cmd:"" group:"Shards" help:"Cancel the slot migrations that can still be cancelled."`
	Refound struct {
		anyNode
		Shard string   `arg:"" help:"The shard's ID, or the address of a former member."`
		New   []string `arg:"" help:"Addresses of its new members. One may hold the shard's data; the others are empty."`
		dryRun
	} `cmd:"" group:"Shards" help:"Bootstrap a shard again after it has permanently lost its majority."`
	Recover struct {
		Node string `arg:"" help:"Address of the surviving node with the latest cluster metadata."`
		dryRun
	} `cmd:"" group:"Shards" help:"Restore the cluster metadata from one node, after a majority of the metadata voters are permanently lost."`
	Import importArgs `cmd:"" group:"Shards" help:"Copy a live Redis or Valkey into the cluster, and replicate it until the cut-over."`
	Demo   struct {
		Shards   int `default:"3" help:"Shards."`
		Replicas int `default:"2" help:"Replicas in each shard: 0, 2 or 4."`
		Port     int `default:"7001" help:"The first of the ports, which are consecutive."`
	} `cmd:"" group:"Shards" help:"Run a cluster on this machine until Ctrl-C, with temporary data."`

	Add struct {
		anyMember
		New string `arg:"" help:"Address of a node that was started on an empty directory, with cluster-enabled yes or a group setting that lists the members."`
	} `cmd:"" group:"Members" help:"Add an empty node, and wait until it is a voter."`
	Remove struct {
		anyMember
		Old string `arg:"" help:"Address of the member to remove."`
	} `cmd:"" group:"Members" help:"Remove a member. Its server then stops."`
	Replace struct {
		anyMember
		Old string `arg:"" help:"Address of the member to remove."`
		New string `arg:"" help:"Address of the empty node that replaces it."`
	} `cmd:"" group:"Members" help:"Add an empty node, and once it is a voter remove a member."`
	Handover struct {
		anyMember
		To []string `arg:"" optional:"" help:"Address of the next primary. The default is the most up-to-date follower."`
	} `cmd:"" group:"Members" help:"Transfer leadership to a follower, which becomes the primary."`
}

func runCluster(args []string) error {
	var flags clusterArgs
	parsed, err := kong.Must(&flags, kong.Name("redstart cluster"), kong.Description("Creates, shows or changes a cluster or a group.")).Parse(args)
	if err != nil {
		return fmt.Errorf("%w; see redstart cluster --help", err)
	}
	o := &clusterctl.Operator{Dial: flags.dial, Out: progress.New(os.Stdout)}
	defer o.Out.End()
	name := parsed.Selected().Name
	if name == "import" {
		return flags.Import.run(o)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if name == "demo" {
		d := flags.Demo
		program, err := os.Executable()
		if err != nil {
			return err
		}
		return clusterctl.Demo{Program: program, Shards: d.Shards, Replicas: d.Replicas, Port: d.Port}.Run(ctx, o.Out)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, flags.Timeout, errors.New("--timeout has passed"))
	defer cancel()
	return flags.run(ctx, o, name)
}

func (flags *clusterArgs) run(ctx context.Context, o *clusterctl.Operator, name string) error {
	o.DryRun = flags.Create.DryRun || flags.AddShard.DryRun || flags.RemoveShard.DryRun || flags.Rebalance.DryRun || flags.Cancel.DryRun || flags.Refound.DryRun || flags.Recover.DryRun
	switch name {
	case "create":
		return o.Create(ctx, flags.Create.Nodes, flags.Create.Replicas)
	case "add-shard":
		if c := flags.AddShard; c.Replicas != nil {
			return o.AddShardWith(ctx, c.Node, c.New, *c.Replicas)
		}
		return o.AddShard(ctx, flags.AddShard.Node, flags.AddShard.New)
	case "remove-shard":
		return o.RemoveShard(ctx, flags.RemoveShard.Node, flags.RemoveShard.Shard)
	case "rebalance":
		return o.Rebalance(ctx, flags.Rebalance.Node)
	case "cancel":
		return o.Cancel(ctx, flags.Cancel.Node)
	case "refound":
		return o.Rebootstrap(ctx, flags.Refound.Node, flags.Refound.Shard, flags.Refound.New)
	case "recover":
		return o.Recover(ctx, flags.Recover.Node)
	case "add":
		return o.AddMember(ctx, flags.Add.Node, flags.Add.New, "")
	case "replace":
		return o.AddMember(ctx, flags.Replace.Node, flags.Replace.New, flags.Replace.Old)
	case "remove":
		return o.RemoveMember(ctx, flags.Remove.Node, flags.Remove.Old)
	case "handover":
		primary, err := o.TransferLeadership(ctx, flags.Handover.Node, flags.Handover.To...)
		if err == nil {
			o.Out.Printf("%s is the primary", primary)
		}
		return err
	default:
		return o.Show(ctx, os.Stdout, flags.Status.Node, flags.Status.JSON)
	}
}
