-- One step from format 1 or 2 to format 3. Returns whether there was one to take.
--
-- Format 2 only added to format 1, and no waiting job or dead letter need be touched. What is touched is scanned a
-- batch at a time, and `progress` says how far that has got. Any program may take the next step.
local progress, breakers = KEYS[31], KEYS[32]
-- Older programs read this as 3 and stop. Ours do not use the queue until the sign has gone.
local UPGRADING = '+3'
if not found or found == FORMAT then return 0 end
if found ~= '1' and found ~= '2' and found ~= UPGRADING then
  return redis.error_reply('BACKOFF_FORMAT ' .. (tonumber(found) and found or 'unknown'))
end
for _, command in ipairs({ 'DEL', 'GET', 'HSCAN', 'SSCAN' }) do
  if not redis.acl_check_cmd(command, jobs, jobs, jobs) then
    return redis.error_reply('NOPERM the user may not run ' .. command .. ', which an upgrade needs')
  end
end

local function edit_memory(key, fields)
  local memory = read_memory(call('HGET', memories, key))
  for field, value in pairs(fields) do memory[field] = value end
  remember(key, memory, now + MEMORY)
end

-- A scan may give an item twice. Each stage is its command, its key, and what to do with an item.
local STAGES = {
  -- A claimed job with no key was in `live`, until the end of its lease.
  { 'HSCAN', leases, function(id)
    local lease_end = call('ZMSCORE', live, id)[1]
    if lease_end then
      call('ZREM', live, id)
      call('ZADD', running, lease_end, id)
      slot_changes[''] = (slot_changes[''] or 0) + 1
    end
  end },
  -- An open breaker's state was followed by "PROBED_AT GAP PATIENCE PROBE", in milliseconds.
  { 'HSCAN', breakers, function(key, text)
    local probed_at, gap, patience, probe = text:match('^%S* (%d+) (%d+) (%d+) (.*)')
    edit_memory(key, {
      state = text:match('^%S+'), probed_at = from_millis(probed_at), gap = from_millis(gap),
      slowed_gap = from_millis(gap), patience = from_millis(patience), probe = probe ~= '' and probe or nil,
    })
    call('HDEL', breakers, key)
  end },
  -- The whole queue's pause was that of the key ''.
  { 'SSCAN', paused, function(key)
    if key ~= '' then return edit_memory(key, { paused_at = now }) end
    call('SET', pause, cmsgpack.pack({ paused_at = now }))
    call('SREM', paused, '')
  end },
}

local stage, cursor = (found == UPGRADING and call('GET', progress) or '1 0'):match('(%d+) (%d+)')
local command, key, migrate = unpack(STAGES[tonumber(stage)])
call('SET', format, UPGRADING)
local next_cursor, items = unpack(call(command, key, cursor, 'COUNT', BATCH))
for n = 1, #items, command == 'HSCAN' and 2 or 1 do migrate(items[n], items[n + 1]) end
save_slots()

stage = tonumber(stage) + (next_cursor == '0' and 1 or 0)
if STAGES[stage] then
  call('SET', progress, stage .. ' ' .. next_cursor)
else
  -- The jobs with no key had a turn only at times.
  if call('EXISTS', live) == 1 then call('ZADD', turns, 'LT', digits(now), '') end
  call('DEL', progress)
  call('SET', format, FORMAT)
end
return 1
