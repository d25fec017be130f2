-- As engine/admit.rs. `limits` has the worker's `per_key`, and the `spacing`, `burst` and `at_once` of its throttle.
local UNLIMITED, SOON, CATCH_UP, SLOW = 4294967295, 1000000, 5000, 100000

local function limit_of(key, limits)
  return key == '' and limits.at_once or min(limits.at_once, limits.per_key)
end

local function counts_running(key, memory, limits)
  return memory.spacing or limit_of(key, limits) < UNLIMITED
end

-- A key's spacing, and when its claims so far would be over if each took that long.
local function pace_of(memory, limits)
  local spacing = max(limits.spacing, not memory.gap and memory.spacing or 0)
  local owed = memory.paced_at and memory.paced_at + floor(min(memory.owed, limits.burst) * spacing + 0.5) or 0
  return spacing, max(owed, horizon - (spacing < SLOW and CATCH_UP or 0), memory.not_before or 0)
end

-- Sets what a visit `wants`, and `if_tried` if that is a probe. Otherwise the key is paused, or is held: until
-- `held_until`, with `filled` and `spaced_by` for its indexes.
local function admit(visit, limits, share)
  local memory, count, own_limit = visit.memory, visit.running, limit_of(visit.key, limits)
  local room = min(own_limit, memory.at_once or UNLIMITED) - count
  if memory.paused_at then return end
  if room <= 0 then
    visit.filled = count >= own_limit and count or UNLIMITED
    return
  elseif limits.spacing == 0 and not next(memory) then
    visit.wants = min(share, room)
    return
  end

  local spacing, paid_until = pace_of(memory, limits)
  local paced_until = spacing > 0 and paid_until - (limits.burst - 1) * spacing or 0
  local probe_at, is_probing = next_probe(memory)
  local held_until = max(paced_until, memory.not_before or 0, probe_at or 0)
  if held_until > horizon then
    visit.held_until, visit.filled = held_until, is_probing and UNLIMITED
    visit.spaced_by = spacing == limits.spacing and paced_until > horizon + SOON and spacing
  elseif probe_at then
    visit.wants, visit.if_tried = 1, memory.probed_at + memory.slowed_gap
  else
    visit.wants = min(share, room, spacing > 0 and floor((horizon - paced_until) / spacing) + 1 or room)
  end
end

-- Stores that a visit has taken so many jobs, if its key is paced or they are a probe.
local function note_taken(visit, limits, count)
  if limits.spacing == 0 and not next(visit.memory) then return end
  local memory, review_at = read_memory(cmsgpack.pack(visit.memory)), nil
  local spacing, paid_until = pace_of(memory, limits)
  if spacing > 0 then
    review_at = paid_until + count * spacing
    memory.paced_at, memory.owed = horizon, (review_at - horizon) / spacing
  end
  if visit.if_tried then memory.probed_at, memory.probe = now, visit.ids[1] end
  if spacing > 0 or visit.if_tried then remember(visit.key, memory, review_at) end
end

