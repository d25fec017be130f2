-- ARGV: an id. Returns nothing if there is no such job. Otherwise: its state; when it is due, or its
-- lease ends; and what `jobs`, `keys`, `states`, `failures` and `letters` have of it.
local id = ARGV[1]
local function score(index)
  return tonumber(call('ZSCORE', index, id))
end

local state, at = 'waiting', score(live) or score(running) or score(keyed) and score(keyed) / 1000
if at then
  if at > now and not score(keyed) and call('HEXISTS', leases, id) == 1 then state = 'running' end
elseif score(dead) then
  state = 'dead'
elseif (score(done) or now) > now then
  state = 'done'
else
  return false
end

local reply = { state, math.max(0, math.min(at or 0, 2 ^ 53)) }
for n, hash in ipairs({ jobs, keys, states, failures, letters }) do
  reply[2 + n] = call('HGET', hash, id)
end
return reply
