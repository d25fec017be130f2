-- Returns the fields of `Counts` in counts.rs.
local waiting, due, held = count_unkeyed()
local lapsed = call('ZCOUNT', running, '-inf', now)
waiting = waiting + call('ZCARD', keyed) + lapsed
due = due + call('ZCOUNT', keyed, '-inf', last_due_keyed) + lapsed
held = held + call('ZCARD', running) - lapsed

local oldest = math.min(first_score(live) or now, (first_score(keyed) or math.huge) / 1000, first_score(running) or now)
local is_paused = call('SISMEMBER', paused, '')
return {
  waiting, due, held, call('ZCARD', dead), call('ZCOUNT', done, '(' .. now, '+inf'),
  due > 0 and math.min(now - math.floor(oldest), now),
  is_paused, call('SCARD', paused) - is_paused, call('SCARD', open), is_format_1 and '1' or found,
}
