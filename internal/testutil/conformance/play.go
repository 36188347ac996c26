package conformance

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redstart-db/redstart/internal/network/resp"
)

// caseReplies holds the replies of one run of a case, by step.
type caseReplies [][]resp.Value

// A player runs a case on one server, a step at a time.
type player struct {
	t        *testing.T
	server   testServer
	protocol int
	conns    map[string]*playerConn
	saved    map[string]string
	observer *client // dialled when first needed
}

type playerConn struct {
	*client
	blocked bool         // a command was sent whose reply is unread
	early   []resp.Value // what had arrived before that command
}

func playStepwise(t *testing.T, c *testCase, server testServer, protocol int) caseReplies {
	p := player{
		t: t, server: server, protocol: protocol,
		conns: map[string]*playerConn{}, saved: map[string]string{},
	}
	got := make(caseReplies, len(c.steps))
	for i, s := range c.steps {
		got[i] = p.play(s)
	}
	for _, conn := range p.conns {
		// A disconnect must not change the contents later, during the replay check.
		conn.close()
	}
	return got
}

func (p *player) play(s *step) []resp.Value {
	if s.action == actSleep {
		p.server.advanceTime(s.duration)
		return nil
	}
	c := p.conns[s.conn]
	if c == nil {
		c = &playerConn{client: connect(p.t, p.server, p.protocol)}
		p.conns[s.conn] = c
	}
	c.location = s.location
	switch s.action {
	case actSend:
		c.sendBlocking(p.encodeRequest(s))
	case actRaw:
		c.send([]byte(s.raw))
	case actClose:
		p.disconnect(c.client)
		delete(p.conns, s.conn)
	case actNext:
		if len(c.early) == 0 {
			c.blocked = false
			return []resp.Value{c.read()}
		}
		first := c.early[:1]
		c.early = c.early[1:]
		return first
	case actRead:
		replies := slices.Concat(c.early, c.drain())
		c.blocked, c.early = false, nil
		return replies
	default:
		return p.call(c, s)
	}
	return nil
}

// sendBlocking sends a request and returns once the server has started it. A server executes
// all the commands of one read before it replies, so the reply to a PING in the same write
// proves that.
func (c *playerConn) sendBlocking(request []byte) {
	if c.blocked {
		c.send(request)
		return
	}
	c.send(slices.Concat(fenceRequest, request))
	c.blocked, c.early = true, append(c.early, c.readToFence()...)
}

var subscription = regexp.MustCompile(`(?i)^[ps]?(un)?subscribe$`)

// call returns a step's replies, with the pushes that came before them.
func (p *player) call(c *playerConn, s *step) []resp.Value {
	if c.blocked {
		p.t.Fatalf("%s: connection %s has replies outstanding: @read them first", s.location, s.conn)
	}
	c.send(p.encodeRequest(s))
	subscribes := subscription.MatchString(s.commands[0][0])
	var replies []resp.Value
	var last resp.Value
	for missing := len(s.commands); missing > 0; {
		last = c.read()
		replies = append(replies, last)
		if last.Kind != '>' || subscribes {
			missing--
		}
	}
	if subscribes && isAggregate(last) { // there is a reply for each channel
		replies = append(replies, c.drain()...)
	}
	if s.saveAs != "" {
		p.saved[s.saveAs] = string(last.Text)
	}
	return replies
}

// encodeRequest encodes a step's commands, with saved replies in place of $(name).
func (p *player) encodeRequest(s *step) []byte {
	var request []byte
	for _, args := range s.commands {
		args = slices.Clone(args)
		for i, arg := range args {
			args[i] = savedValue.ReplaceAllStringFunc(arg, func(reference string) string {
				value, ok := p.saved[strings.Trim(reference, "$()")]
				if !ok {
					p.t.Fatalf("%s: nothing was saved as %s", s.location, reference)
				}
				return value
			})
		}
		request = resp.AppendCommand(request, args...)
	}
	return request
}

var connectedClients = regexp.MustCompile(`connected_clients:(\d+)`)

// disconnect closes c and returns once the server has noticed.
func (p *player) disconnect(c *client) {
	if p.observer == nil {
		p.observer = connect(p.t, p.server, 2)
	}
	count := func() int {
		m := connectedClients.FindSubmatch(p.observer.do("INFO", "clients").Text)
		if m == nil {
			p.t.Fatal("INFO lacks connected_clients")
		}
		n, err := strconv.Atoi(string(m[1]))
		must(p.t, err)
		return n
	}
	before, deadline := count(), time.Now().Add(replyTimeout)
	for c.close(); count() >= before; {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s: the server did not notice that the connection closed", c.location)
		}
	}
}

// playPipelined sends all of a case in one write, or in one between each two sleeps. stepwise
// says how many replies belong to each step.
func playPipelined(t *testing.T, c *testCase, server testServer, protocol int, stepwise caseReplies) caseReplies {
	conn := connect(t, server, protocol)
	got := make(caseReplies, len(c.steps))
	for start := 0; start < len(c.steps); {
		end := start
		var request []byte
		for ; end < len(c.steps) && c.steps[end].action != actSleep; end++ {
			request = append(request, encode(c.steps[end].commands)...)
		}
		if len(request) > 0 {
			conn.send(request)
		}
		for i := start; i < end; i++ {
			conn.location = c.steps[i].location + " (pipelined)"
			for range stepwise[i] {
				got[i] = append(got[i], conn.read())
			}
		}
		if end < len(c.steps) {
			server.advanceTime(c.steps[end].duration)
		}
		start = end + 1
	}
	return got
}
