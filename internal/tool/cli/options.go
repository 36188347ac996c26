package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redstart-db/redstart/internal/network/certs"
	"github.com/redstart-db/redstart/internal/network/resp"
)

const usage = `Usage: redstart cli [option ...] [command [argument ...]]

With no command, it reads commands from standard input, or prompts for them.
The exit status is 1 if any reply is an error. Options take one dash or two:

`

type options struct {
	host, port, socket, url string
	user, password, name    string
	askPassword             bool
	db                      int
	resp3, noFollow         bool
	connectTimeout          time.Duration // 0 is no limit
	preferIPv4, preferIPv6  bool

	useTLS, insecure                  bool
	caCert, caCertDir, cert, key, sni string
	ciphers                           string

	format                           outputFormat
	elementDelimiter, replyDelimiter string
	hidePushes                       bool

	lastFromInput, quotedInput bool
	inputTag                   string
	repeat                     int
	interval                   time.Duration
	command                    []string

	showVersion, scan, pipe bool
	scanPattern             string
	scanCount               int
	pipeTimeout             time.Duration // 0 is no limit
	scriptFile              string
	rdbFile, functionsFile  string
}

// unsupportedOptions are those of redis-cli and valkey-cli that are refused by name.
var unsupportedOptions = strings.Fields(`bigkeys cluster cursor hotkeys hotkeys-count intrinsic-latency keystats
	keystats-samples latency latency-dist latency-history ldb ldb-sync-mode lru-test memkeys memkeys-samples mptcp
	replica slave stat tls-ciphersuites top vset-recall vset-recall-count vset-recall-ef vset-recall-ele`)

// parseSeconds returns a flag's parser that stores a number of seconds in duration.
func parseSeconds(duration *time.Duration) func(string) error {
	return func(text string) error {
		const maxSeconds = 1e9
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(seconds) || seconds < 0 || seconds > maxSeconds {
			return errors.New("expected a number of seconds from 0 to 1e9")
		}
		*duration = time.Duration(seconds * float64(time.Second))
		return nil
	}
}

// unquoteArgument decodes one argument with the quotes and escapes of the prompt.
func unquoteArgument(text string) ([]byte, error) {
	words, ok := resp.SplitArgs([]byte(text))
	if !ok || len(words) != 1 {
		return nil, errors.New("expected one string, in balanced quotes if it holds spaces")
	}
	return words[0], nil
}

func (o *options) addConnectionFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.host, "h", "127.0.0.1", "the server's `host`")
	flags.StringVar(&o.port, "p", "6379", "the server's `port`")
	flags.StringVar(&o.socket, "s", "", "the server's Unix `socket`, in place of a host and port")
	flags.StringVar(&o.url, "u", "", "a `URL`, redis://user:password@host:port/db, or rediss:// for TLS")
	flags.StringVar(&o.user, "user", "", "the ACL user's `name`")
	flags.StringVar(&o.password, "a", "", "the `password`; REDISCLI_AUTH or -askpass keeps it out of the process list")
	flags.StringVar(&o.password, "pass", "", "the `password`, as -a")
	flags.BoolVar(&o.askPassword, "askpass", false, "prompt for the password")
	flags.IntVar(&o.db, "n", 0, "the `database`")
	flags.StringVar(&o.name, "name", "", "the connection's `name`, for CLIENT LIST")
	flags.BoolVar(&o.resp3, "3", false, "use RESP3")
	flags.BoolFunc("2", "use RESP2, which is the default except with -json", func(string) error {
		o.resp3 = false
		return nil
	})
	flags.Func("t", "`seconds` allowed for connecting and authenticating, or 0 for no limit (default 10)", parseSeconds(&o.connectTimeout))
	flags.BoolVar(&o.preferIPv4, "4", false, "prefer the host's IPv4 addresses")
	flags.BoolVar(&o.preferIPv6, "6", false, "prefer the host's IPv6 addresses")
	flags.Bool("c", true, "follow a cluster's redirects, which is the default")
	flags.BoolVar(&o.noFollow, "no-follow", false, "print MOVED and ASK as errors")
	flags.BoolVar(&o.useTLS, "tls", false, "connect with TLS")
	flags.StringVar(&o.caCert, "cacert", "", "a `file` of CA certificates to trust in place of the system's")
	flags.StringVar(&o.caCertDir, "cacertdir", "", "a `directory` of such files")
	flags.BoolVar(&o.insecure, "insecure", false, "do not verify the server's certificate")
	flags.StringVar(&o.ciphers, "tls-ciphers", "", "an OpenSSL cipher `list` for TLS 1.2")
	flags.StringVar(&o.cert, "cert", "", "the client's certificate `file`")
	flags.StringVar(&o.key, "key", "", "the client's key `file`")
	flags.StringVar(&o.sni, "sni", "", "the `name` that the server's certificate must have, if not the host")
}

func (o *options) addOutputFlags(flags *flag.FlagSet) {
	addFormat := func(name string, format outputFormat, usage string) {
		flags.BoolFunc(name, usage, func(string) error {
			o.format = format
			return nil
		})
	}
	addFormat("raw", formatRaw, "print replies as they are; the default in a pipe")
	addFormat("no-raw", formatTyped, "print replies with types and quotes; the default on a terminal")
	addFormat("csv", formatCSV, "print each reply as comma-separated values")
	addFormat("json", formatJSON, "print each reply as JSON")
	addFormat("quoted-json", formatQuotedJSON, "as -json, with bytes outside ASCII escaped")
	flags.StringVar(&o.elementDelimiter, "d", "\n", "the `delimiter` between the elements of a raw reply")
	flags.StringVar(&o.replyDelimiter, "D", "\n", "the `delimiter` after a raw reply")
	flags.Func("show-pushes", "whether to print RESP3 pushes outside a subscription: `yes` (default) or no", func(text string) error {
		text = strings.ToLower(text)
		if o.hidePushes = strings.HasPrefix(text, "n"); !o.hidePushes && !strings.HasPrefix(text, "y") {
			return errors.New("expected yes or no")
		}
		return nil
	})
	flags.Bool("e", true, "exit with status 1 after an error reply, which is the default")
	flags.Bool("no-auth-warning", true, "print no warning about -a, which is the default")
	flags.Bool("verbose", false, "accepted, with no effect")
}

func (o *options) addCommandFlags(flags *flag.FlagSet) {
	flags.BoolVar(&o.lastFromInput, "x", false, "read the last argument from standard input")
	flags.StringVar(&o.inputTag, "X", "", "read the argument that equals `tag` from standard input")
	flags.BoolVar(&o.quotedInput, "quoted-input", false, "decode quotes and escapes in the arguments")
	flags.IntVar(&o.repeat, "r", 1, "run the command this many `times`, or with -1 until interrupted")
	flags.Func("i", "`seconds` between repeats, or between the batches of -scan", parseSeconds(&o.interval))
	flags.StringVar(&o.scriptFile, "eval", "", "run the Lua script in `file`, with the arguments: key ... , argument ...")
	flags.BoolVar(&o.scan, "scan", false, "list the keys, with SCAN")
	flags.StringVar(&o.scanPattern, "pattern", "*", "the glob `pattern` of -scan")
	flags.Func("quoted-pattern", "as -pattern, with quotes and escapes in the `pattern`", func(text string) error {
		pattern, err := unquoteArgument(text)
		o.scanPattern = string(pattern)
		return err
	})
	flags.IntVar(&o.scanCount, "count", 10, "the `COUNT` of -scan")
	flags.BoolVar(&o.pipe, "pipe", false, "send standard input as it is, and count the replies")
	flags.Func("pipe-timeout", "`seconds` that -pipe waits for a reply after its input ends, or 0 for no limit (default 30)", parseSeconds(&o.pipeTimeout))
	flags.StringVar(&o.rdbFile, "rdb", "", "download a snapshot to `file`, or with - to standard output")
	flags.StringVar(&o.functionsFile, "functions-rdb", "", "as -rdb, with only the functions in the `file`")
	flags.BoolVar(&o.showVersion, "version", false, "print the version")
	flags.BoolVar(&o.showVersion, "v", false, "as -version")
}

func parseOptions(args []string, help io.Writer) (o options, err error) {
	o.connectTimeout, o.pipeTimeout = defaultTimeout, 30*time.Second
	flags := flag.NewFlagSet("cli", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.addConnectionFlags(flags)
	o.addOutputFlags(flags)
	o.addCommandFlags(flags)
	if err = flags.Parse(args); errors.Is(err, flag.ErrHelp) || slices.Equal(args, []string{"-h"}) {
		fmt.Fprint(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return o, flag.ErrHelp
	} else if err != nil {
		// Parse has consumed the arguments up to the bad one.
		if name := strings.TrimLeft(args[max(len(args)-flags.NArg()-1, 0)], "-"); slices.Contains(unsupportedOptions, name) {
			return o, fmt.Errorf("--%s is not supported; see redstart cli --help, or use redis-cli", name)
		}
		return o, fmt.Errorf("%w; see redstart cli --help", err)
	}
	if o.url != "" {
		if err := o.applyURL(); err != nil {
			return o, err
		}
		_ = flags.Parse(args) // again, so that the other options override the URL
	}
	isGiven := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { isGiven[f.Name] = true })
	for _, names := range [][]string{{"4", "6"}, {"x", "X"}, {"eval", "scan", "pipe", "rdb", "functions-rdb"}} {
		if given := slices.DeleteFunc(names, func(name string) bool { return !isGiven[name] }); len(given) > 1 {
			return o, fmt.Errorf("-%s and -%s cannot be combined", given[0], given[1])
		}
	}
	o.resp3 = o.resp3 || (o.format == formatJSON || o.format == formatQuotedJSON) && !isGiven["2"]
	o.command, o.password = flags.Args(), cmp.Or(o.password, os.Getenv("REDISCLI_AUTH"), os.Getenv("VALKEYCLI_AUTH"))
	// Any certificate option implies TLS, so that a password is not sent in plaintext.
	o.useTLS = o.useTLS || o.caCert+o.caCertDir+o.cert+o.key+o.sni != ""
	return o, nil
}

func (o *options) applyURL() error {
	// The parser's own error would repeat the password.
	malformed := errors.New("-u needs redis://user:password@host:port/db or rediss://..., with special characters percent-encoded")
	u, err := url.Parse(o.url)
	if err != nil || u.Opaque != "" || !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys"}, u.Scheme) {
		return malformed
	}
	if o.db, err = strconv.Atoi(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0")); err != nil {
		return malformed
	}
	o.host, o.port, o.useTLS = cmp.Or(u.Hostname(), o.host), cmp.Or(u.Port(), o.port), u.Scheme == "rediss" || u.Scheme == "valkeys"
	if password, both := u.User.Password(); both {
		o.user, o.password = u.User.Username(), password
	} else {
		o.password = u.User.Username()
	}
	return nil
}

func (o *options) address() (network, address string) {
	if o.socket != "" {
		return "unix", o.socket
	}
	return "tcp", net.JoinHostPort(o.host, o.port)
}

// resolveNetwork narrows the network "tcp" to the IP version of -4 or -6, if the
// host has an address of that version.
func (o *options) resolveNetwork(ctx context.Context, network string) string {
	if network != "tcp" || !o.preferIPv4 && !o.preferIPv6 {
		return network
	}
	version := "4"
	if o.preferIPv6 {
		version = "6"
	}
	if _, err := net.DefaultResolver.LookupNetIP(ctx, "ip"+version, o.host); err != nil {
		return network
	}
	return network + version
}

func (o *options) tlsConfig() (c *tls.Config, err error) {
	c = &tls.Config{ServerName: cmp.Or(o.sni, o.host), MinVersion: tls.VersionTLS12, InsecureSkipVerify: o.insecure}
	if c.CipherSuites, err = certs.ParseCipherList(o.ciphers); err != nil {
		return nil, fmt.Errorf("--tls-ciphers: %w", err)
	}
	if o.caCert != "" || o.caCertDir != "" {
		c.RootCAs = x509.NewCertPool()
	}
	if o.caCertDir != "" {
		if err := certs.AddDirectory(c.RootCAs, o.caCertDir); err != nil {
			return nil, fmt.Errorf("--cacertdir: %w", err)
		}
	}
	if o.caCert != "" {
		pem, err := os.ReadFile(o.caCert)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert: %s holds no PEM certificate", o.caCert)
		}
	}
	if o.cert != "" || o.key != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, cmp.Or(o.key, o.cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}
