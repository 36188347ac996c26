-- Serves the entries of one kit/cache from a shared dictionary, or else from the
-- server. What neither has is the application's to load.
--
-- One worker keeps a subscription to the server, which receives an invalidation for every
-- change to the cache's keys. Each subscription has a new generation number, and the dictionary
-- `levels_state` names the current one for as long as it is known to be alive. The dictionary
-- `levels` has:
--
--   <generation> <key>  ->  a version, a number that is never used again
--   <version>           ->  the value
--
-- A reader gets the version before it queries the server, and stores the reply under it. An
-- invalidation deletes the first entry, so a stale reply is stored under a version that is
-- never read. Entries of an earlier generation, which may have missed invalidations, are never
-- read either. The dictionary may evict either entry at any time.

local levels = {}

local entries, state = ngx.shared.levels, ngx.shared.levels_state
local INVALIDATIONS = "__redis__:invalidate"
local HEARTBEAT_INTERVAL = 0.2 -- seconds between heartbeats, and between reconnection attempts

local options

-- Options: redis (the client module), host, port, prefix (of the cache's keys), trust (the
-- seconds for which a heartbeat keeps the local entries valid, and the longest wait for the
-- server), and optionally password and username.
function levels.configure(given)
    options = given
end

local function serial()
    return assert(state:incr("serial", 1, 0))
end

local function connect()
    local server = assert(options.redis:new())
    server:set_timeout(options.trust * 1000)
    assert(server:connect(options.host, options.port))
    if options.password and server:get_reused_times() == 0 then
        assert(server:auth(options.username or "default", options.password))
    end
    return server
end

-- Reading

-- Returns a key's value and the seconds for which it is fresh, if it has one.
local function fetch(key)
    local server = connect()
    server:init_pipeline(2)
    server:hmget(key, "value", "fresh")
    server:time()
    local entry, time = unpack((assert(server:commit_pipeline())))
    server:set_keepalive(60000, 64)
    assert(entry[1], entry[2]) -- an error reply is {false, text}
    assert(time[1], time[2])
    if entry[1] ~= ngx.null then
        local ttl = entry[2] / 1e3 - (time[1] + time[2] / 1e6)
        if ttl >= 0.001 then -- to the dictionary, less means no expiry
            return entry[1], ttl
        end
    end
end

local ESCAPES = { ["%"] = "%25", ["{"] = "%7B", ["}"] = "%7D" }

-- Returns the value that the cache has for a name and the level that had it, or nil.
function levels.get(name)
    local generation = state:get("link")
    if not generation then
        return nil
    end
    local key = options.prefix .. "{" .. name:gsub("[%%{}]", ESCAPES) .. "}"
    local version_key = generation .. " " .. key
    local version = entries:get(version_key)
    if version then
        local value = entries:get(version)
        if value then
            return value, "nginx"
        end
    else
        entries:add(version_key, serial()) -- of several readers, the first wins
        version = entries:get(version_key)
    end

    local ok, value, ttl = pcall(fetch, key)
    if not ok then
        ngx.log(ngx.WARN, "cannot read from the server: ", value)
        return nil
    end
    if value and version then
        entries:set(version, value, ttl)
    end
    return value, "redstart"
end

-- Following

local function drop(generation, keys)
    for _, key in ipairs(keys) do
        local version_key = generation .. " " .. key
        local version = entries:get(version_key)
        if version then
            entries:delete(version_key)
            entries:delete(version)
        end
    end
end

-- Sends the time to the listener by way of the server. When it arrives, so has every
-- change made before it.
local function send_heartbeats(channel)
    local server = connect()
    while not ngx.worker.exiting() do
        assert(server:publish(channel, ngx.now()))
        ngx.sleep(HEARTBEAT_INTERVAL)
    end
end

-- Reads one subscription until it fails.
local function listen(server, channel)
    local generation = serial()
    while true do
        local kind, from, content = unpack((assert(server:read_reply())))
        if kind ~= "message" then
            assert(kind == "subscribe", kind)
        elseif from == channel then
            local ttl = content + options.trust - ngx.now()
            if ttl >= 0.001 then
                state:set("link", generation, ttl)
            end
        elseif content == ngx.null then -- the server was flushed
            state:delete("link")
            generation = serial()
        else
            drop(generation, content)
        end
    end
end

local function random_name()
    local source = assert(io.open("/dev/urandom", "rb"))
    local bytes = source:read(15)
    source:close()
    return ngx.encode_base64(bytes)
end

local function follow()
    local server = connect()
    local id = assert(server:client("ID"))
    -- Messages can cross servers, so no other subscription anywhere may have this channel.
    local channel = "levels:" .. random_name()
    assert(server:client("TRACKING", "ON", "REDIRECT", id, "BCAST", "PREFIX", options.prefix))
    assert(server:subscribe(INVALIDATIONS, channel))
    local listener = ngx.thread.spawn(function() return pcall(listen, server, channel) end)
    local heartbeats = ngx.thread.spawn(function() return pcall(send_heartbeats, channel) end)
    local _, ok, cause = ngx.thread.wait(listener, heartbeats)
    ngx.thread.kill(listener)
    ngx.thread.kill(heartbeats)
    assert(ok, cause)
end

-- Each subscription has a timer of its own, whose end closes its connections.
local function keep_following(exiting, last_cause)
    if exiting then
        return
    end
    local ok, cause = pcall(follow)
    state:delete("link")
    if not ok and cause ~= last_cause then
        ngx.log(ngx.WARN, "the subscription to the server is down, so the application gets every request: ", cause)
    end
    ngx.timer.at(HEARTBEAT_INTERVAL, keep_following, cause)
end

-- For init_worker_by_lua.
function levels.start()
    if ngx.worker.id() == 0 then
        state:delete("link") -- it may be that of a worker that has crashed
        assert(ngx.timer.at(0, keep_following))
    end
end

return levels
