-- Only `upgrade.lua` works on another format.
if found and found ~= FORMAT then
  return redis.error_reply('BACKOFF_FORMAT ' .. (tonumber(found) and found or 'unknown'))
end

