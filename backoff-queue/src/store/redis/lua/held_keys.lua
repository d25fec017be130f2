-- ARGV: two limits. Returns up to the first each of the keys that have running jobs, that are paused, whose
-- breakers are open, and that are slowed. Each may hold '', for which there is room. Then up to the second
-- of the keys of the jobs that have been behind others for longest.
local limit, ordered, is_listed = ARGV[1] + 1, {}, { [''] = true }
for _, key in ipairs(owners_of(call('ZRANGE', behind, 0, BATCH - 1))) do
  if not is_listed[key] and #ordered < tonumber(ARGV[2]) then ordered[#ordered + 1], is_listed[key] = key, true end
end
return {
  call('HRANDFIELD', slots, limit), call('SRANDMEMBER', paused, limit),
  call('SRANDMEMBER', open, limit), call('SRANDMEMBER', slowed, limit), ordered,
}
