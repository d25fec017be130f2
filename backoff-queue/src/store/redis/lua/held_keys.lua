-- ARGV: a limit. Returns up to that many each of the keys that have running jobs, that are paused, whose
-- breakers are open, and that are slowed. Each may hold '', for which there is room.
local limit = ARGV[1] + 1
return {
  call('HRANDFIELD', slots, limit), call('SRANDMEMBER', paused, limit),
  call('SRANDMEMBER', open, limit), call('SRANDMEMBER', slowed, limit),
}
