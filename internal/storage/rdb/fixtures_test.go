package rdb

import "slices"

// fixture is a key, the commands that make it, and what reading it must give. In
// a command, K is the key and x*70 is seventy x's.
type fixture struct {
	key      string
	versions []int // of the files that have it; nil for all
	commands string
	expected string
}

const (
	integers = "0 12 13 127 128 -1 4095 -4096 4096 32767 -32769 8388607 8388608 -2147483649 9223372036854775807"
	library  = "#!lua\tname=l\nredis.register_function('f',function()return\t1\tend)"
	entries  = "XADD K 1-5 a 1; XADD K 2-0 a 2; XADD K 3-0 b -300 7 y; XADD K 4-0 a 4; "
	read     = "XGROUP CREATE K g 0; XREADGROUP GROUP g ann STREAMS K >; "
	listed   = "stream {1 5} a 1 {2 0} a 2 {3 0} b -300 7 y {4 0} a 4 last{4 0} deleted{0 0} added:4"
)

var fixtures = []fixture{
	{"text", nil, "SET K hello PXAT 4000000000000", "string hello @4000000000000"},
	{"int8", nil, "SET K -7", "string -7"},
	{"int16", nil, "SET K -300", "string -300"},
	{"int32", nil, "SET K 70000", "string 70000"},
	{"lzf", nil, "SET K x*70000", "string x*70000"},
	{"moved/3", nil, "SET moved v; MOVE moved 3", "string v"},
	{"list", nil, "RPUSH K " + integers, "list " + integers},
	{"long-list", nil, "RPUSH K a x*64 x*300 x*5000 x*20000 b", "list a x*64 x*300 x*5000 x*20000 b"},
	{"set16", nil, "SADD K 1 -2", "set -2 1"},
	{"set32", nil, "SADD K 1 70000", "set 1 70000"},
	{"set64", nil, "SADD K 1 -5000000000", "set -5000000000 1"},
	{"set", nil, "SADD K a 1", "set 1 a"},
	{"big-set", nil, "SADD K a 1 x*70", "set 1 a x*70"},
	{"zset", nil, "ZADD K 1 a -2.5 b inf c -inf 4", "zset 4=-Inf a=1 b=-2.5 c=+Inf"},
	{"big-zset", nil, "ZADD K 0.1 x*70 -inf 4", "zset 4=-Inf x*70=0.1"},
	{"hash", nil, "HSET K a 1 2 b", "hash 2=b a=1"},
	{"big-hash", nil, "HSET K a x*70 2 3", "hash 2=3 a=x*70"},
	{"expiring", []int{13, 14, 80}, "HSET K a 1 b 2; HPEXPIREAT K 4000000000000 FIELDS 1 b", "hash a=1 b=2@4000000000000"},
	{
		"big-expiring", []int{13, 14, 80},
		"HSET K a x*70 b 2 c 3; HPEXPIREAT K 4000000000000 FIELDS 1 b; HPEXPIREAT K 4000000000009 FIELDS 1 c",
		"hash a=x*70 b=2@4000000000000 c=3@4000000000009",
	},
	// 16378 bytes make a listpack item of 16383, whose trailer servers disagree on.
	{"wide-stream", nil, "XADD K 1-1 a x*16378 b c", "stream {1 1} a x*16378 b c last{1 1} deleted{0 0} added:1"},
	{
		"stream", nil, entries + read + "XACK K g 1-5 4-0; XCLAIM K g bob 0 3-0",
		listed + " group:g{4 0} read:4 ann bob {2 0}x1>0 {3 0}x2>1",
	},
	{
		"gaps", []int{11, 13, 14, 80}, entries + "XDEL K 1-5 3-0; XGROUP CREATE K g 2-0",
		"stream {2 0} a 2 {4 0} a 4 last{4 0} deleted{3 0} added:4 group:g{2 0} read:-1",
	},
	{
		"released", []int{14}, entries + read + "XACK K g 1-5; XNACK K g FAIL IDS 2 4-0 2-0",
		listed + " group:g{4 0} read:4 ann {2 0}x1>-1 {3 0}x1>0 {4 0}x1>-1 released[{4 0} {2 0}]",
	},
	{
		"idempotent", []int{13, 14}, "XADD K 4000000000000-1 a 1; XCFGSET K IDMP-DURATION 77; XADD K IDMP p m * a 2",
		"stream {4000000000000 1} a 1 {4000000000000 2} a 2 last{4000000000000 2} deleted{0 0} added:2 77s p/m{4000000000000 2}",
	},
	{"begun", nil, entries + "XGROUP CREATE K g 0; XREADGROUP GROUP g ann COUNT 1 NOACK STREAMS K >", listed + " group:g{1 5} read:1 ann"},
	{"function", []int{11, 13, 14, 80}, "FUNCTION LOAD " + library, library},
}

// fixtureFiles were saved by real servers after the commands above.
var fixtureFiles = map[string]int{"redis-6.2": 9, "redis-7.2": 11, "redis-8.6": 13, "redis-8.8": 14, "valkey-9.1": 80}

// legacyPayloads are values in encodings that no current server writes.
var legacyPayloads = map[string]string{
	"\x01\x02\x01a\xc0\x05":                                                                          "list a 5",
	"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff":                                                         "zset a=1.5 b=+Inf c=-Inf",
	"\x09\x0f\x02\x01a\x01\x02x..\x01b\x02\x00yz\xff":                                                "hash a=x b=yz",
	"\x0a\x10\x10\x00\x00\x00\x0d\x00\x00\x00\x02\x00\x00\x01a\x03\xf3\xff":                          "list a 2",
	"\x16\x01\x81\x00\x00\x03\xa3\x52\x94\x40\x00\x01a\x01b":                                         "hash a=b@4000000000000",
	"\x17\x17\x17\x00\x00\x00\x03\x00\x81a\x02\x81b\x02\xf4\x00\x40\x94\x52\xa3\x03\x00\x00\x09\xff": "hash a=b@4000000000000",
}

func appendFooter(body string, version uint16) []byte {
	payload := le.AppendUint16([]byte(body), version)
	return le.AppendUint64(payload, checksum(0, payload))
}

func expectedKeys(version int) map[string]string {
	expected := map[string]string{}
	for _, f := range fixtures {
		if f.versions == nil || slices.Contains(f.versions, version) {
			expected[f.key] = f.expected
		}
	}
	return expected
}
