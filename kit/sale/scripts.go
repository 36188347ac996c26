package sale

// A sale is one hash:
//
//	terms            a digest of what was loaded
//	opens, ends      milliseconds, or empty
//	private          "true" if it is by invitation
//	types            the types of coupon in order, with tabs between
//	left:<type>      its stock
//	next             the first type with stock, or empty
//	invited:<user>
//	user:<user>      the user's order
//	cancelled:<ID>   the order as it was placed
//
// The caller chooses an order's ID, and the order is in user: or cancelled: from then on. So a
// retried claim is recognised without a receipt.
//
// A script's error does not undo its writes, so each makes first the one write
// that can fail, to the stream.

import "github.com/redstart-db/redstart/kit"

const luaSale = `
local sale, orders = KEYS[1], KEYS[2]
local function types() return string.gmatch(redis.call('HGET', sale, 'types') or '', '[^\t]+') end
local function advance()
	for coupon in types() do
		if redis.call('HGET', sale, 'left:' .. coupon) ~= '0' then return redis.call('HSET', sale, 'next', coupon) end
	end
	redis.call('HSET', sale, 'next', '')
end
`

const luaLoaded = luaSale + `if redis.call('EXISTS', sale) == 0 then return 'unloaded' end `

var loadScript = kit.NewScript(luaSale + `
local terms, loaded = redis.sha1hex(table.concat(ARGV, '\t')), redis.call('HGET', sale, 'terms')
if loaded then return loaded == terms and 'ok' or 'loaded' end
local names = {}
for i = 4, #ARGV, 2 do
	names[#names + 1] = ARGV[i]
	redis.call('HSET', sale, 'left:' .. ARGV[i], ARGV[i + 1])
end
redis.call('HSET', sale, 'terms', terms, 'opens', ARGV[1], 'ends', ARGV[2], 'private', ARGV[3], 'types', table.concat(names, '\t'))
advance()
return 'ok'`)

var inviteScript = kit.NewScript(luaLoaded + `
for _, user in ipairs(ARGV) do redis.call('HSET', sale, 'invited:' .. user, '') end
return 'ok'`)

var claimScript = kit.NewScript(luaSale + `
local mine, id, user = ARGV[1], ARGV[4], ARGV[5]
local opens, ends, private, coupon, held, invited, cancelled =
	unpack(redis.call('HMGET', sale, 'opens', 'ends', 'private', 'next', mine, ARGV[2], ARGV[3]))
if not coupon then return 'unloaded' end
if cancelled then return 'ok\t' .. cancelled end
if held then return (string.match(held, '\t([^\t]*)') == id and 'ok\t' or 'claimed\t') .. held end
local time = now()
if opens ~= '' and time < tonumber(opens) then return 'early' end
if ends ~= '' and time >= tonumber(ends) then return 'late' end
if private == 'true' and not invited then return 'uninvited' end
if coupon == '' then return 'soldout' end

local order = 'placed\t' .. id .. '\t' .. time .. '\t' .. coupon .. '\t' .. user
redis.call('XADD', orders, '*', 'id', id, 'data', order)
redis.call('HSET', sale, mine, order)
if redis.call('HINCRBY', sale, 'left:' .. coupon, '-1') == 0 then advance() end
return 'ok\t' .. order`)

var orderScript = kit.NewScript(luaLoaded + `
local held = redis.call('HGET', sale, 'user:' .. ARGV[1])
return held and 'ok\t' .. held or 'noorder'`)

var cancelScript = kit.NewScript(luaLoaded + `
local user, id = ARGV[1], ARGV[2]
local held, cancelled = unpack(redis.call('HMGET', sale, 'user:' .. user, 'cancelled:' .. id))
local rest, heldID, coupon, owner = string.match(cancelled or held or '', '^placed(\t([^\t]*)\t%d+\t([^\t]*)\t(.*))$')
if heldID ~= id or owner ~= user then return 'noorder' end
if cancelled then return 'ok' end
redis.call('XADD', orders, '*', 'id', id .. ':cancelled', 'data', 'cancelled' .. rest)
redis.call('HSET', sale, 'cancelled:' .. id, held)
redis.call('HDEL', sale, 'user:' .. user)
redis.call('HINCRBY', sale, 'left:' .. coupon, 1)
advance()
return 'ok'`)

var restockScript = kit.NewOnce(luaLoaded + `
if redis.call('HEXISTS', sale, 'left:' .. ARGV[1]) == 0 then return 'nocoupon' end
redis.call('HINCRBY', sale, 'left:' .. ARGV[1], ARGV[2])
advance()
return 'ok'`)

var remainingScript = kit.NewScript(luaSale + `
local stock = {}
for coupon in types() do
	stock[#stock + 1] = coupon
	stock[#stock + 1] = redis.call('HGET', sale, 'left:' .. coupon)
end
return stock`)
