//go:build linux

package main

import "slices"

// smallAndMedium names the shapes for a second command that walks a whole collection just as another does.
const smallAndMedium = "small medium"

func hashFamilies() []family {
	const put, expire = "HSET $key $member $value", "HEXPIRE $key 100000 FIELDS 1 $member"
	fields := perMember("HSET $key ($member $value)*10")
	return []family{
		{collectionShapes, []loadStep{fields}, slices.Concat([]op{
			{do: "HGET $key $member", allDepths: "small large"},
			{name: "hmget-10", do: "HMGET $key ($member)*10"},
			{do: "HEXISTS $key $member"},
			{do: "HSTRLEN $key $member"},
			{do: "HLEN $key"},
			{do: "HGETALL $key", allDepths: "small"},
			{do: "HKEYS $key"},
			{do: "HVALS $key"},
			{do: "HRANDFIELD $key"},
			{name: "hrandfield-5", do: "HRANDFIELD $key 5 WITHVALUES"},
			{do: "HSCAN $key 0", only: "small"},
			{do: "HSCAN $key $cursor COUNT 100", allowEmpty: true, only: "medium large"},
			{do: put, allowEmpty: true, allDepths: "small large"},
			{name: "hset-new", do: "HSET $key $new $value", after: "HDEL $key $new"},
			{name: "hset-create-10", do: "HSET $target ($member $value)*10", after: "DEL $target", only: "small"},
			{name: "hmset-10", do: "HMSET $key ($member $value)*10"},
			{do: "HSETNX $key $new $value", after: "HDEL $key $new"},
			{do: "HDEL $key $member", after: put},
			{do: "HGETDEL $key FIELDS 1 $member", after: put},
		}, wholeKeyOps("hash"))},
		{collectionShapes, []loadStep{perMember("HSET $key ($member 1000)*10")}, []op{
			{do: "HINCRBY $key $member 7"},
			{do: "HINCRBYFLOAT $key $member 0.25"},
		}},
		{collectionShapes, []loadStep{perMember("HSETEX $key EXAT $future FIELDS 10 ($member $value)*10")}, []op{
			{name: "hget-expiring", do: "HGET $key $member"},
			{do: "HTTL $key FIELDS 1 $member"},
			{do: "HPTTL $key FIELDS 1 $member"},
			{do: "HEXPIRETIME $key FIELDS 1 $member"},
			{do: "HPEXPIRETIME $key FIELDS 1 $member"},
			{do: "HEXPIREAT $key $future FIELDS 1 $member"},
			{do: "HPEXPIREAT $key $future000 FIELDS 1 $member"},
			{do: expire},
			{do: "HPEXPIRE $key 100000000 FIELDS 1 $member"},
			{do: "HPERSIST $key FIELDS 1 $member", after: expire},
			{do: "HGETEX $key EX 100000 FIELDS 1 $member"},
			{do: "HSETEX $key EX 100000 FIELDS 1 $member $value"},
		}},
		{elementShapes, []loadStep{perMember(put)}, []op{
			{do: "HGET $key $member"},
			{do: "HGETALL $key"},
			{do: put, allowEmpty: true},
			{do: "HDEL $key $member", after: put},
		}},
	}
}

func listFamilies() []family {
	const left, right = "LPUSH $key $value", "RPUSH $key $value"
	ends := []op{
		{do: left, after: "LPOP $key", allDepths: "medium"},
		{do: right, after: "RPOP $key"},
		{before: left, do: "LPOP $key"},
		{before: right, do: "RPOP $key", allDepths: "medium"},
		{do: "LINDEX $key $index"},
		{do: "LRANGE $key $from $to", allDepths: "medium"},
		{do: "LMOVE $key $key LEFT RIGHT"},
	}
	set := []op{{do: "LSET $key $index $value"}}
	weights := loadStep{"SET weight:$nth $score", func(s shape) int { return min(s.members, 1000) }}
	return []family{
		{collectionShapes, []loadStep{perMember("RPUSH $key ($member)*10"), weights}, slices.Concat(ends, []op{
			{do: "LLEN $key"},
			{name: "lrange-all", do: "LRANGE $key 0 -1", only: "medium large"},
			{do: "LPUSHX $key $value", after: "LPOP $key"},
			{do: "RPUSHX $key $value", after: "RPOP $key"},
			{name: "rpush-10", do: "RPUSH $key ($value)*10", after: "RPOP $key 10"},
			{name: "lpop-10", before: "LPUSH $key ($value)*10", do: "LPOP $key 10"},
			{before: left, do: "BLPOP $key 1"},
			{before: right, do: "BRPOP $key 1"},
			{before: left, do: "LMPOP 2 $target $key LEFT"},
			{before: left, do: "BLMPOP 1 2 $target $key LEFT"},
			{before: right, do: "RPOPLPUSH $key $target", after: "LPOP $target"},
			{before: right, do: "BRPOPLPUSH $key $target 1", after: "LPOP $target"},
			{do: "BLMOVE $key $key LEFT RIGHT 1"},
			{name: "lpush-ltrim", do: left + "; LTRIM $key 1 -1"},
			{do: "LPOS $key $member", allowEmpty: true},
			{do: "LINSERT $key BEFORE $member $new", after: "LREM $key 1 $new"},
			{before: "LINSERT $key BEFORE $member $new", do: "LREM $key 1 $new"},
			{name: "sort-alpha", do: "SORT $key ALPHA LIMIT 0 10"},
			{name: "sort-by-get", do: "SORT $key BY weight:* GET weight:*", only: smallAndMedium},
			{name: "sort-store", do: "SORT $key ALPHA STORE $target", only: smallAndMedium},
		}, wholeKeyOps("list"), set)},
		{elementShapes, []loadStep{perMember(right)}, slices.Concat(ends, set)},
	}
}

func setFamilies() []family {
	const add = "SADD $key $member"
	return []family{
		{collectionShapes, []loadStep{perMember("SADD $key ($member)*10; SADD $other ($half)*10")}, slices.Concat([]op{
			{do: "SISMEMBER $key $member", allDepths: "small large"},
			{name: "smismember-10", do: "SMISMEMBER $key ($member)*10"},
			{do: "SCARD $key"},
			{do: "SMEMBERS $key"},
			{do: "SRANDMEMBER $key"},
			{name: "srandmember-5", do: "SRANDMEMBER $key 5"},
			{do: "SSCAN $key 0", only: "small"},
			{do: "SSCAN $key $cursor COUNT 100", allowEmpty: true, only: "medium large"},
			{do: "SADD $key $new", after: "SREM $key $new", allDepths: "medium"},
			{name: "sadd-present", do: add, allowEmpty: true},
			{do: "SREM $key $member", after: add},
			{do: "SMOVE $key $target $member", after: "SMOVE $target $key $member"},
			{do: "SINTER $key $other"},
			{do: "SINTERCARD 2 $key $other"},
			{do: "SUNION $key $other"},
			{do: "SDIFF $key $other"},
			{do: "SINTERSTORE $target $key $other"},
			{do: "SUNIONSTORE $target $key $other"},
			{do: "SDIFFSTORE $target $key $other"},
		}, wholeKeyOps("set"), []op{{do: "SPOP $key", after: "SADD $key $word"}})},
		{collectionShapes, []loadStep{perMember("SADD $key ($id)*10; SADD $other ($score)*10")}, []op{
			{name: "sismember-integers", do: "SISMEMBER $key $id"},
			{name: "sadd-integers", before: "SREM $key $id", do: "SADD $key $id"},
			{name: "smembers-integers", do: "SMEMBERS $key", only: smallAndMedium},
			{name: "sinter-integers", do: "SINTER $key $other", only: smallAndMedium},
			{do: "SORT $key"},
			{do: "SORT_RO $key DESC LIMIT 0 10"},
		}},
		{elementShapes, []loadStep{perMember("SADD $key $item; ZADD $other $index $item")}, []op{
			{do: "SISMEMBER $key $item"},
			{before: "SREM $key $item", do: "SADD $key $item"},
			{do: "ZSCORE $other $item"},
			{before: "ZREM $other $item", do: "ZADD $other $index $item"},
		}},
	}
}

func sortedSetFamilies() []family {
	const add, lowest, highest = "ZADD $key $index $member", "ZADD $key -$id $new", "ZADD $key $fresh $new"
	return []family{
		{collectionShapes, []loadStep{perMember("ZADD $key ($index $member)*10; ZADD $other ($score $half)*10")}, slices.Concat([]op{
			{do: "ZSCORE $key $member"},
			{name: "zmscore-10", do: "ZMSCORE $key ($member)*10"},
			{do: "ZCARD $key"},
			{do: "ZRANK $key $member", allowEmpty: true, allDepths: "large"},
			{do: "ZREVRANK $key $member", allowEmpty: true},
			{do: "ZCOUNT $key $from $to"},
			{do: "ZRANDMEMBER $key"},
			{name: "zrandmember-5", do: "ZRANDMEMBER $key 5 WITHSCORES"},
			{do: "ZSCAN $key 0", only: "small"},
			{do: "ZSCAN $key $cursor COUNT 100", allowEmpty: true, only: "medium large"},
			{do: "ZRANGE $key $from $to", allDepths: "medium"},
			{name: "zrange-withscores", do: "ZRANGE $key $from $to WITHSCORES"},
			{name: "zrange-all", do: "ZRANGE $key 0 -1", only: "medium large"},
			{do: "ZREVRANGE $key 0 9 WITHSCORES"},
			{do: "ZRANGEBYSCORE $key $from $to"},
			{do: "ZREVRANGEBYSCORE $key $to -inf LIMIT 0 10"},
			{do: "ZRANGESTORE $target $key $from $to"},
			{name: "zadd-new", do: "ZADD $key $score $new", after: "ZREM $key $new"},
			{do: "ZREM $key $member", after: add},
			{do: "ZREMRANGEBYSCORE $key $index $index", after: add},
			{before: lowest, do: "ZREMRANGEBYRANK $key 0 0"},
			{before: lowest, do: "ZPOPMIN $key"},
			{before: highest, do: "ZPOPMAX $key"},
			{before: lowest, do: "BZPOPMIN $key 1"},
			{before: highest, do: "BZPOPMAX $key 1"},
			{before: lowest, do: "ZMPOP 2 none $key MIN"},
			{before: lowest, do: "BZMPOP 1 2 none $key MIN"},
			{do: "ZINTER 2 $key $other"},
			{do: "ZINTERCARD 2 $key $other"},
			{do: "ZUNION 2 $key $other", only: smallAndMedium},
			{do: "ZDIFF 2 $key $other"},
			{do: "ZINTERSTORE $target 2 $key $other", only: smallAndMedium},
			{do: "ZUNIONSTORE $target 2 $key $other WEIGHTS 1 2"},
			{do: "ZDIFFSTORE $target 2 $key $other", only: smallAndMedium},
		}, wholeKeyOps("zset"), []op{
			{do: "ZADD $key $score $member", allowEmpty: true, allDepths: "small large"},
			{do: "ZINCRBY $key $score $member"},
			{name: "zincrby-fraction", do: "ZINCRBY $key 0.1 $member"},
		})},
		{collectionShapes, []loadStep{perMember("ZADD $key (0 $member)*10")}, []op{
			{do: "ZRANGEBYLEX $key [$frommember [$tomember"},
			{do: "ZREVRANGEBYLEX $key [$tomember - LIMIT 0 10"},
			{do: "ZLEXCOUNT $key [$frommember [$tomember"},
			{do: "ZREMRANGEBYLEX $key [$member [$member", after: "ZADD $key 0 $member"},
		}},
		// A radius of 200 m holds 9 members, and one of 600 m about 90.
		{collectionShapes, []loadStep{perMember("GEOADD $key ($lon $lat $member)*10")}, []op{
			{do: "GEOADD $key $lon $lat $new", after: "ZREM $key $new"},
			{do: "GEOPOS $key $member"},
			{do: "GEOHASH $key $member"},
			{do: "GEODIST $key $member $frommember"},
			{do: "GEOSEARCH $key FROMLONLAT $lon $lat BYRADIUS 600 m ASC"},
			{name: "geosearch-box", do: "GEOSEARCH $key FROMMEMBER $member BYBOX 1 1 km ASC COUNT 10 WITHCOORD WITHDIST"},
			{do: "GEOSEARCHSTORE $target $key FROMLONLAT $lon $lat BYRADIUS 600 m"},
			{do: "GEORADIUS $key $lon $lat 200 m WITHDIST"},
			{do: "GEORADIUS_RO $key $lon $lat 200 m"},
			{do: "GEORADIUSBYMEMBER $key $member 200 m WITHDIST"},
			{do: "GEORADIUSBYMEMBER_RO $key $member 200 m"},
		}},
	}
}

func streamFamilies() []family {
	const (
		add     = "XADD $key $fresh-1 field $value"
		read    = "XREADGROUP GROUP live worker COUNT 1 STREAMS $key >"
		ack     = "XACK $key live $fresh-1"
		remove  = "XDEL $key $fresh-1"
		trim    = "XTRIM $key MAXLEN $members"
		skip    = "XGROUP SETID $key live $"
		addAuto = "XADD $key * field $value"
	)
	entries := perMember("XADD $key $lap-1 field $value")
	// The group "live" has read everything, and "stuck" has everything pending.
	groups := perKey("XGROUP CREATE $key live $; XGROUP CREATE $key stuck 0; XREADGROUP GROUP stuck worker STREAMS $key >")
	appends := []op{
		{do: addAuto, after: trim, allDepths: "medium"},
		{name: "xadd-maxlen", do: "XADD $key MAXLEN ~ $members * field $value"},
	}
	return []family{
		{collectionShapes, []loadStep{entries}, slices.Concat([]op{
			{do: "XLEN $key"},
			{do: "XRANGE $key $from + COUNT $span"},
			{do: "XREVRANGE $key + - COUNT 10"},
			{do: "XREAD COUNT 10 STREAMS $key $from"},
		}, wholeKeyOps("stream"), []op{{name: "xadd-xtrim", do: addAuto + ";" + trim}}, appends)},
		{collectionShapes, []loadStep{entries, groups}, []op{
			{name: "xinfo-stream", do: "XINFO STREAM $key", allowEmpty: true},
			{name: "xinfo-groups", do: "XINFO GROUPS $key", allowEmpty: true},
			{name: "xinfo-consumers", do: "XINFO CONSUMERS $key stuck", allowEmpty: true},
			{do: "XPENDING $key stuck"},
			{name: "xpending-range", do: "XPENDING $key stuck $from + 10", allowEmpty: true},
			{name: "xreadgroup-history", do: "XREADGROUP GROUP stuck worker COUNT 10 STREAMS $key $from"},
			{do: "XCLAIM $key stuck rescuer 0 $id-1"},
			{do: "XAUTOCLAIM $key stuck rescuer 0 $from COUNT 10", allowEmpty: true},
			{do: "XNACK $key stuck FAIL IDS 1 $id-1", after: "XCLAIM $key stuck worker 0 $id-1 JUSTID"},
			{before: add, do: read, after: ack + ";" + remove, allDepths: "medium"},
			{before: add + ";" + read, do: ack, after: remove},
			{before: add + ";" + read, do: "XACKDEL $key live IDS 1 $fresh-1"},
			{before: add, do: remove},
			{before: add, do: "XDELEX $key DELREF IDS 1 $fresh-1"},
			{name: "xgroup-create", do: "XGROUP CREATE $key $new $", after: "XGROUP DESTROY $key $new", only: "small"},
			{name: "xgroup-destroy", before: "XGROUP CREATE $key $new $", do: "XGROUP DESTROY $key $new", only: "small"},
			{name: "xgroup-createconsumer", do: "XGROUP CREATECONSUMER $key live $new", after: "XGROUP DELCONSUMER $key live $new"},
			{name: "xgroup-delconsumer", before: "XGROUP CREATECONSUMER $key live $new", do: "XGROUP DELCONSUMER $key live $new", allowEmpty: true},
			{name: "xgroup-setid", do: skip},
			{do: "XSETID $key 1000000000-1"},
			{do: "XCFGSET $key IDMP-MAXSIZE 100", only: "small"},
			{do: "XIDMPRECORD $key producer $unique $id-1", only: "medium"},
		}},
		{elementShapes, []loadStep{entries}, append([]op{{do: "XRANGE $key $id + COUNT 1"}}, appends...)},
	}
}
