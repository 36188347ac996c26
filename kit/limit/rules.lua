-- Checks a request of cost ARGV[1] against a rule for each key, whose kind, count,
-- period and capacity follow in ARGV. Returns the milliseconds to wait, which are 0
-- if the request was counted, and how much room is left.
--
-- Each kind returns its room and then, if that is too little, the wait, and
-- otherwise a function that counts the request.
local t, cost, kinds = now(), tonumber(ARGV[1]), {}

function kinds.fixed(key, count, period)
	local kept = redis.call('HMGET', key, 'ends', 'used')
	local ends, used = tonumber(kept[1]) or 0, tonumber(kept[2])
	if ends <= t then ends, used = t + period, 0 end
	if used + cost > count then return count - used, ends - t end
	return count - used, 0, function()
		redis.call('HSET', key, 'ends', ends, 'used', used + cost)
		redis.call('PEXPIREAT', key, ends)
	end
end

-- A request is scored by its time. Its member is the running total before it and
-- after it, so any stretch is summed from its two ends, whatever the costs.
function kinds.sliding(key, count, period)
	redis.call('ZREMRANGEBYSCORE', key, '-inf', t - period)
	local function request(rank)
		local r = redis.call('ZRANGE', key, rank, rank, 'WITHSCORES')
		if not r[1] then return 0, 0, t end
		return tonumber(r[1]:sub(1, 16)), tonumber(r[1]:sub(18)), tonumber(r[2])
	end
	local base = request(0)
	local _, total, latest = request(-1)
	local room = count - (total - base)
	if cost <= room then
		return room, 0, function()
			local at = math.max(t, latest) -- keeps the order if the clock steps back
			redis.call('ZADD', key, at, string.format('%016.0f:%.0f', total, total + cost))
			redis.call('PEXPIREAT', key, at + period)
		end
	end
	-- Find the oldest request whose leaving makes room.
	local low, high = 0, math.min(cost - room, redis.call('ZCARD', key)) - 1
	while low < high do
		local middle = math.floor((low + high) / 2)
		local _, after = request(middle)
		if after - base >= cost - room then high = middle else low = middle + 1 end
	end
	local _, _, at = request(low)
	return room, at + period - t
end

-- A token is `period` units and a millisecond adds `count` of them, so that the
-- arithmetic is exact.
function kinds.bucket(key, count, period, capacity)
	local kept = redis.call('HMGET', key, 'at', 'level')
	local full, price = capacity * period, cost * period
	local at = tonumber(kept[1]) or t
	local level = math.min(full, (tonumber(kept[2]) or full) + math.max(t - at, 0) * count)
	at = math.max(at, t)
	local room = math.floor(level / period)
	if level < price then return room, at - t + math.ceil((price - level) / count) end
	return room, 0, function()
		redis.call('HSET', key, 'at', at, 'level', level - price)
		redis.call('PEXPIREAT', key, at + math.ceil((full - level + price) / count))
	end
end

local least, longest, takes = math.huge, 0, {}
for i, key in ipairs(KEYS) do
	local a = 4 * i - 2
	local room, wait, take = kinds[ARGV[a]](key, tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2]), tonumber(ARGV[a + 3]))
	least, longest, takes[i] = math.min(least, room), math.max(longest, wait), take
end
if longest > 0 then return {longest, least} end
for _, take in ipairs(takes) do take() end
return {0, least - cost}
