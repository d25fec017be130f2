-- A breaker's state is text that only workers read. An open one is followed by what a claim needs:
-- "PROBED_AT GAP PATIENCE PROBE", the last of which is the id of its latest probe, if any.
local function read_breaker(text)
  local probed_at, gap, patience, probe = text:match('^%S* (%d+) (%d+) (%d+) (.*)')
  return { state = text:match('^%S*'), probed_at = probed_at, gap = gap, patience = patience, probe = probe }
end

local function write_open(key, breaker)
  local fields = { breaker.state, breaker.probed_at, breaker.gap, breaker.patience, breaker.probe }
  call('HSET', breakers, key, table.concat(fields, ' '))
end

-- When a key's next probe may go, or nil if its breaker is closed.
local function next_probe(key, breaker)
  if not breaker.probed_at then return nil end
  local lease_end = call('HEXISTS', leases, breaker.probe) == 1
    and call('ZSCORE', key == '' and live or running, breaker.probe)
  local awaited_until = math.min(tonumber(lease_end) or 0, breaker.probed_at + breaker.patience)
  return math.max(breaker.probed_at + breaker.gap, awaited_until)
end

-- Carries out `count` of turn.rs's `BreakerWrite`s from ARGV[first] on: each a key, the expected
-- state, the new one, and a gap and a patience or else two empty strings. Returns the index and
-- the state of each breaker that was not as expected.
local function write_breakers(first, count)
  local names, conflicts, changed = {}, {}, {}
  for n = 1, count do names[n] = ARGV[first + 5 * (n - 1)] end
  for n, stored in ipairs(each('HMGET', breakers, names)) do
    local key, expected, state, gap, patience = unpack(ARGV, first + 5 * (n - 1), first + 5 * n - 1)
    local old = stored and read_breaker(stored)
    local old_state = old and old.state or ''
    if old_state ~= expected then
      append(conflicts, n - 1, old_state)
    elseif gap ~= '' then
      local probed_at, probe = old and old.probed_at or now, old and old.probe or ''
      write_open(key, { state = state, probed_at = probed_at, gap = gap, patience = patience, probe = probe })
      call('SADD', open, key)
      changed[key] = true
    elseif state ~= (stored or '') then
      if state == '' then call('HDEL', breakers, key) else call('HSET', breakers, key, state) end
      call('SREM', open, key)
      changed[key] = true
    end
  end
  tend(changed)
  return conflicts
end

