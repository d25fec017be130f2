-- ARGV: keys, with '' for the jobs that have none. Returns for each the fields of `KeyCounts` in counts.rs.

-- Jobs whose leases have ended are waiting, though they fill their slots until the next turn.
local lapsed = {}
for _, key in ipairs(owners_of(call('ZRANGE', running, '-inf', as_millis(horizon), 'BYSCORE'))) do
  lapsed[key] = (lapsed[key] or 0) + 1
end

local reply = {}
for n, key in ipairs(ARGV) do
  local ended, memory = lapsed[key] or 0, read_memory(call('HGET', memories, key))
  local waiting, due = ended + call('ZLEXCOUNT', lines, '[' .. key .. '\0', '(' .. key .. '\1'), ended
  for _, start in ipairs({ key .. '\0', key .. '\0~' }) do
    due = due + call('ZLEXCOUNT', lines, '[' .. start, '(' .. start .. digits(horizon + 1))
  end
  if key == '' then waiting, due = waiting + call('ZCARD', live), due + call('ZCOUNT', live, '-inf', as_millis(horizon)) end
  local held_up = call('ZLEXCOUNT', lines, '[' .. key .. '\0~', '(' .. key .. '\1')
  reply[n] = {
    { waiting, due, max(0, (tonumber(call('HGET', slots, key)) or 0) - ended), held_up }, memory.paused_at and 1 or 0,
    memory.state or '', next_probe(memory) or false, memory.probe or false,
    memory.not_before or 0, memory.spacing or 0, memory.at_once or false,
  }
end
return reply
