-- ARGV: whether to start at the newest letter, and a limit of 1 or more. Returns ids and positions.
if ARGV[1] == '1' then return call('ZRANGE', dead, 0, ARGV[2] - 1, 'REV', 'WITHSCORES') end
return call('ZRANGE', dead, 0, ARGV[2] - 1, 'WITHSCORES')
