-- ARGV: a limit. Returns up to that many each of the keys that have running jobs, that are paused, and
-- whose breakers are open. The sets may hold '', for which there is room.
local limit = ARGV[1] + 1
return { call('HRANDFIELD', slots, limit), call('SRANDMEMBER', paused, limit), call('SRANDMEMBER', open, limit) }
