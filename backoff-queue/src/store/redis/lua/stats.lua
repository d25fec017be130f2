-- Returns the fields of `Counts` in counts.rs. A job whose lease has ended is waiting, and due.
local last_due, lapsed = as_millis(horizon), call('ZCOUNT', running, '-inf', as_millis(horizon))
local waiting, due, oldest = lapsed, lapsed, from_millis(first_score(running)) or now
for _, index in ipairs({ live, keyed, behind }) do
  local first = first_score(index)
  waiting = waiting + call('ZCARD', index)
  due = due + call('ZCOUNT', index, '-inf', index == live and last_due or digits(horizon))
  oldest = min(oldest, index == live and from_millis(first) or tonumber(first) or now)
end
return {
  waiting, due, call('ZCARD', running) - lapsed, call('ZCARD', dead), call('ZCOUNT', done, '(' .. last_due, '+inf'),
  call('ZCARD', behind), due > 0 and min(now - oldest, now), queue_pause.paused_at and 1 or 0,
  call('SCARD', paused), call('SCARD', open), call('SCARD', slowed), found and 1 or 0,
}
