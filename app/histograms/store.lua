-- Each action is atomic, and runs on Redis's clock so that replicas need not agree on the time.
-- ARGV[1] names the action, and the rest are its arguments.

local clock = redis.call('TIME')
local micros = clock[1] * 1e6 + clock[2]
local now = math.floor(micros / 1000)
local actions = {}

local function keep(key, milliseconds)
  if redis.call('PTTL', key) < milliseconds then redis.call('PEXPIRE', key, milliseconds) end
end

function actions.add(name, sequence, id, tally, window, slot, cap)
  local names, pieces, writer = unpack(KEYS)
  window = tonumber(window)
  if tonumber(redis.call('GET', writer) or 0) >= tonumber(sequence) then return 1 end
  local revision = tonumber(redis.call('ZSCORE', names, name) or 0)
  local live = redis.call('ZCOUNT', names, micros, '+inf')
  if revision < micros and live >= tonumber(cap) then return 0 end
  -- Only a script's first write is held to maxmemory, so the one that takes memory goes first.
  redis.call('HSET', pieces, string.format('%d:%s', now - now % slot + window, id), tally)
  redis.call('ZADD', names, math.max(micros + window * 1000, revision + 1), name)
  redis.call('ZREMRANGEBYSCORE', names, '-inf', micros - 1)
  redis.call('SET', writer, sequence, 'PX', window)
  keep(pieces, window)
  keep(names, window)
  return 1
end

function actions.index()
  local revisions = {}
  for kind = 1, 2 do
    local found = redis.call('ZRANGEBYSCORE', KEYS[kind], micros, '+inf', 'WITHSCORES')
    for i = 1, #found, 2 do revisions[found[i]] = found[i + 1] end
  end
  return cjson.encode({now, revisions, redis.call('GET', KEYS[3])})
end

function actions.read(...)
  local pieces, skipped, found = KEYS[2], {}, {}
  for _, field in ipairs({...}) do skipped[field] = '' end
  for _, field in ipairs(redis.call('HKEYS', pieces)) do
    local expiry, id = field:match('(%d+):(.*)')
    if tonumber(expiry) > now then
      local tally = skipped[field] or redis.call('HGET', pieces, field)
      table.insert(found, {tonumber(expiry), id, tally})
    else
      redis.call('HDEL', pieces, field)
    end
  end
  return found
end

function actions.replace(name, whole, tally, ...)
  local names, pieces = unpack(KEYS)
  for _, field in ipairs({...}) do
    if redis.call('HEXISTS', pieces, field) == 0 then return end
  end
  local life = redis.call('PTTL', pieces) -- an emptied key loses it
  redis.call('HDEL', pieces, ...) -- first, so that a full Redis allows the rest
  redis.call('HSET', pieces, whole, tally)
  keep(pieces, life)
  redis.call('ZADD', names, 'XX', 'INCR', 1, name)
end

function actions.remove(name)
  redis.call('ZREM', KEYS[1], name)
  redis.call('DEL', KEYS[2])
end

function actions.mark(token, window)
  redis.call('SET', KEYS[1], token, 'PX', window)
end

return actions[ARGV[1]](unpack(ARGV, 2))
