-- ARGV: keys, with '' for the jobs that have none. Returns for each the fields of `KeyCounts` in counts.rs.

-- Jobs whose leases have ended are waiting, though they fill their slots until the next claim.
local lapsed = {}
in_parts(call('ZRANGE', running, '-inf', now, 'BYSCORE'), function(ids)
  for _, key in ipairs(each('HMGET', keys, ids)) do lapsed[key] = (lapsed[key] or 0) + 1 end
end)

local function count(key)
  if key == '' then return count_unkeyed() end
  local first, ended = '[' .. key .. '\0', lapsed[key] or 0
  local waiting = call('ZLEXCOUNT', lines, first, '(' .. key .. '\1')
  local due = call('ZLEXCOUNT', lines, first, '(' .. key .. '\0' .. sub(last_due_keyed, 2))
  return waiting + ended, due + ended, math.max(0, (tonumber(call('HGET', slots, key)) or 0) - ended)
end

local reply = {}
for n, key in ipairs(ARGV) do
  local waiting, due, held = count(key)
  local breaker = read_breaker(call('HGET', breakers, key) or '')
  local is_paused = key ~= '' and call('SISMEMBER', paused, key) or 0
  reply[n] = { waiting, due, held, is_paused, breaker.state, next_probe(key, breaker) or false }
end
return reply
