-- As `switch` in engine/change.rs. ARGV, from the fourth: pause or resume; and the key, or '' for the whole queue.
local is_paused, key = ARGV[4] == 'pause', ARGV[5]

local function switch(timed, at)
  if is_paused then
    timed.paused_at = timed.paused_at or at
  elseif timed.paused_at then
    timed.paused_at, timed.paused_for = nil, (timed.paused_for or 0) + max(0, at - timed.paused_at)
    if timed.paused_for == 0 then timed.paused_for = nil end
  end
end

return once(function()
  if not found and not is_paused then return 0 end
  if not found then call('SET', format, FORMAT) end
  if key == '' then
    switch(queue_pause, now)
    call('SET', pause, cmsgpack.pack(queue_pause))
    wake()
    return 0
  end
  local memory = read_memory(call('HGET', memories, key))
  switch(memory, (queue_pause.paused_at or now) - (queue_pause.paused_for or 0))
  if not is_paused and has_live_jobs(key) then
    offer(key, now)
  elseif not is_paused then
    memory.paused_for = nil
  end
  remember(key, memory, now + MEMORY)
  call(is_paused and 'SADD' or 'SREM', paused, key)
  give_turns()
  return 0
end)
