//go:build linux

package main

import (
	"slices"
	"strings"
)

const setOwn = "SET $key $own"

func stringFamilies() []family {
	values := []loadStep{perKey(setOwn)}
	return []family{
		{stringShapes, values, slices.Concat(stringOps, wholeKeyOps("string"), overwritingOps)},
		{stringShapes[:1], values, keyOps},
		{stringShapes[:1], []loadStep{perKey(setOwn + " EX 100000")}, ttlOps},
		{stringShapes[:1], []loadStep{perKey("SET $key 1000000")}, counterOps},
		{[]shape{{"16b", 30_000, 1, 16}, {"1kb", 100, 1, 1 << 10}}, []loadStep{perKey("MSET $key $own $other $value")}, []op{
			{do: "LCS $key $other"},
			{name: "lcs-idx", do: "LCS $key $other IDX", allowEmpty: true},
		}},
		{
			[]shape{{"16b", 100_000, 1, 16}, {"1kb", 10_000, 1, 1 << 10}, {"64kb", 500, 1, 64 << 10}, {"1mb", 32, 1, 1 << 20}},
			[]loadStep{perKey("MSET $key $own $other $value; SETBIT zero:$key $lastbit 1")},
			bitmapOps,
		},
		{collectionShapes, []loadStep{perMember("PFADD $key ($member)*10; PFADD $other ($half)*10")}, []op{
			{do: "PFADD $key $member", allowEmpty: true},
			{do: "PFCOUNT $key"},
			{name: "pfcount-2", do: "PFCOUNT $key $other"},
			{do: "PFMERGE $target $key $other"},
			{name: "pfadd-new", do: "PFADD $key $word", allowEmpty: true, only: "large"},
		}},
	}
}

// stringOps leave each key with its own value.
var stringOps = []op{
	{do: "GET $key", allDepths: "16b 1kb 64kb 1mb"},
	{name: "get-missing", do: "GET $target", allowEmpty: true, only: "16b"},
	{name: "mget-10", do: "MGET ($key)*10", allDepths: "16b"},
	{name: "mget-100", do: "MGET ($key)*100", only: "16b"},
	{do: "STRLEN $key", only: "16b 1mb"},
	{do: "GETRANGE $key $byte -1"},
	{do: "SUBSTR $key 0 15", only: "16b"},
	{do: "DIGEST $key"},
	{do: "GETDEL $key", after: setOwn},
	{do: "DELEX $key IFEQ $own", after: setOwn},
	{do: "APPEND $key $word", after: setOwn},
	{name: "append-log", do: "APPEND log $value", after: "DEL log", only: "16b 1kb"},
	{name: "set-new", do: "SET $target $value", after: "DEL $target"},
	{name: "set-nx-px", do: "SET $target $value NX PX 30000", after: "DEL $target", only: "16b"},
	{name: "set-ifeq", do: "SET $key $value IFEQ $own", after: setOwn, only: "16b 1kb"},
	{do: "SETNX $target $value", after: "DEL $target", only: "16b 1kb"},
	{name: "msetnx-10", do: "MSETNX ($target $value)*10", after: "DEL ($target)*10", only: "16b 1kb"},
	{do: "RENAME $key $target", after: "RENAME $target $key"},
	{do: "MOVE $key 1", after: "SELECT 1; MOVE $key 0; SELECT 0", only: "16b 1mb"},
	{do: "UNLINK $key", after: setOwn, only: "16b 1mb"},
	{do: "ECHO $value"},
}

var overwritingOps = []op{
	{do: "SET $key $value", allDepths: "16b 1kb 64kb 1mb"},
	{do: "GETSET $key $value"},
	{name: "set-get", do: "SET $key $value GET", only: "16b"},
	{name: "mset-10", do: "MSET ($key $value)*10"},
	{do: "SETRANGE $key $byte $word"},
	{name: "multi-exec", do: "MULTI; SET $key $value; GET $key; EXEC", allDepths: "16b"},
	{name: "multi-exec-14", do: "MULTI" + strings.Repeat("; SET $key $value; GET $key", 7) + "; EXEC", only: "16b"},
	{name: "watch-multi-exec", do: "WATCH $key; MULTI; SET $key $value; EXEC", only: "16b"},
	{name: "multi-discard", do: "MULTI; SET $key $value; GET $key; DISCARD", only: "16b"},
	{name: "watch-unwatch", do: "WATCH $key; UNWATCH", only: "16b"},
}

var keyOps = []op{
	{do: "PING", allDepths: "16b"},
	{do: "TIME"},
	{do: "SELECT 0"},
	{do: "DBSIZE"},
	{do: "EXISTS $key"},
	{name: "exists-10", do: "EXISTS ($key)*10"},
	{do: "TOUCH $key"},
	{do: "TYPE $key"},
	{do: "RANDOMKEY"},
	{name: "object-encoding", do: "OBJECT ENCODING $key"},
	{name: "object-refcount", do: "OBJECT REFCOUNT $key"},
	{name: "object-idletime", do: "OBJECT IDLETIME $key", allowEmpty: true},
	{do: "SCAN $cursor COUNT 100", allowEmpty: true},
	{name: "scan-match", do: "SCAN $cursor MATCH key:*7 COUNT 1000", allowEmpty: true},
	{name: "scan-type", do: "SCAN $cursor TYPE string COUNT 100", allowEmpty: true},
	{do: "KEYS key:*00077"},
	{do: "DEL $key", after: setOwn, allDepths: "16b"},
	{name: "del-10", do: "DEL ($key)*10", after: "MSET ($key $own)*10"},
	{do: "RENAMENX $key $target", after: "RENAME $target $key"},
	{name: "expire-new", do: "EXPIRE $key 100000", after: "PERSIST $key"},
	{do: "SWAPDB 1 2"},
	{name: "flushdb-100", do: "SELECT 1; MSET ($key $value)*100; FLUSHDB SYNC; SELECT 0"},
}

var ttlOps = []op{
	{name: "get-expiring", do: "GET $key"},
	{do: "TTL $key"},
	{do: "PTTL $key"},
	{do: "EXPIRETIME $key"},
	{do: "PEXPIRETIME $key"},
	{do: "EXPIRE $key 100000", allDepths: "16b"},
	{do: "PEXPIRE $key 100000000"},
	{do: "EXPIREAT $key $future"},
	{do: "PEXPIREAT $key $future000"},
	{do: "PERSIST $key", after: "EXPIRE $key 100000"},
	{do: "GETEX $key EX 100000"},
	{name: "set-ex", do: "SET $key $value EX 100000"},
	{do: "SETEX $key 100000 $value"},
	{do: "PSETEX $key 100000000 $value"},
	{name: "msetex-10", do: "MSETEX 10 ($key $value)*10 EX 100000"},
}

var counterOps = []op{
	{do: "INCR $key", allDepths: "16b"},
	{name: "incr-hot", do: "INCR hot"},
	{do: "DECR $key"},
	{do: "INCRBY $key 7"},
	{do: "DECRBY $key 7"},
	{do: "INCREX $key BYINT 1 UBOUND 100000000 EX 100000"},
	{do: "INCRBYFLOAT $key 0.25"},
}

var bitmapOps = []op{
	{do: "GETBIT $key $bit", allowEmpty: true},
	{do: "BITCOUNT $key"},
	{do: "BITPOS zero:$key 1"},
	{name: "bitop-and", do: "BITOP AND $target $key $other"},
	{name: "bitop-not", do: "BITOP NOT $target $key"},
	{do: "BITFIELD_RO $key GET u8 $bit", allowEmpty: true, only: "16b 1mb"},
	{do: "BITFIELD $key INCRBY u8 $bit 1 GET u16 $bit", allowEmpty: true, only: "16b 1mb"},
	{do: "SETBIT $key $bit 1", after: "SETBIT $key $bit 0", allowEmpty: true, only: "16b 1kb"},
	{name: "setbit-both-ways", do: "SETBIT $key $bit 1; SETBIT $key $bit 0", allowEmpty: true, only: "64kb 1mb"},
}

func messageFamilies() []family {
	sizes := []shape{{"16b", 1, 1, 16}, {"1kb", 1, 1, 1 << 10}, {"64kb", 1, 1, 64 << 10}, {"1mb", 1, 1, 1 << 20}}
	const publish = "PUBLISH news $value"
	return []family{{sizes, nil, []op{
		{name: "publish-0", do: publish, allowEmpty: true, only: "16b"},
		// A reference server drops a subscriber that is 32 MB behind, so large messages go to
		// many, and rounds are short.
		{name: "publish-1", do: publish, subscribers: 1, only: "16b 1kb"},
		{name: "publish-100", do: publish, subscribers: 100, allDepths: "16b"},
		{name: "publish-1000", do: publish, subscribers: 1000, only: "16b"},
		{name: "publish-pattern-100", do: publish, subscribers: 100, subscribe: "PSUBSCRIBE", only: "16b"},
		{name: "spublish-100", do: "SPUBLISH news $value", subscribers: 100, subscribe: "SSUBSCRIBE", only: "16b"},
		{name: "subscribe-unsubscribe", do: "SUBSCRIBE $unique; UNSUBSCRIBE $unique", allowEmpty: true, only: "16b"},
		{name: "psubscribe-punsubscribe", do: "PSUBSCRIBE $unique*; PUNSUBSCRIBE $unique*", allowEmpty: true, only: "16b"},
		{name: "ssubscribe-sunsubscribe", do: "SSUBSCRIBE $unique; SUNSUBSCRIBE $unique", allowEmpty: true, only: "16b"},
		{name: "pubsub-channels", do: "PUBSUB CHANNELS", allowEmpty: true, only: "16b"},
		{name: "pubsub-shardchannels", do: "PUBSUB SHARDCHANNELS", allowEmpty: true, only: "16b"},
		{name: "pubsub-numsub", do: "PUBSUB NUMSUB news", allowEmpty: true, only: "16b"},
		{name: "pubsub-shardnumsub", do: "PUBSUB SHARDNUMSUB news", allowEmpty: true, only: "16b"},
		{name: "pubsub-numpat", do: "PUBSUB NUMPAT", allowEmpty: true, only: "16b"},

		{name: "blpop-handover", do: "RPUSH queue $value", waiter: "BLPOP queue 0"},
		{name: "brpop-handover", do: "LPUSH queue $value", waiter: "BRPOP queue 100", only: "16b"},
		{name: "blmpop-handover", do: "RPUSH queue $value", waiter: "BLMPOP 0 2 urgent queue LEFT", only: "16b"},
		{name: "blmove-handover", do: "RPUSH queue $value", waiter: "BLMOVE queue active LEFT RIGHT 0", only: "16b"},
		{name: "bzpopmin-handover", do: "ZADD ranked 1 $unique", waiter: "BZPOPMIN ranked 0", only: "16b"},
	}}, {sizes[:2], []loadStep{perKey("XGROUP CREATE jobs workers $ MKSTREAM")}, []op{{
		name: "xreadgroup-handover", do: "XADD jobs MAXLEN ~ 1000 * field $value",
		waiter: "XREADGROUP GROUP workers worker COUNT 1 BLOCK 0 NOACK STREAMS jobs >",
	}}}}
}
