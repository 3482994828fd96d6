package gateway

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/rs/zerolog"
)

// Every request waits for Redis, so one that is slow is given up quickly, and left alone for a while.
const (
	redisPatience = time.Second
	redisRest     = 5 * time.Second
	// redisConnections is the most that one replica opens.
	redisConnections = 32
)

// takeTurn gives each request 1/rate of a second, and refuses one that would end over a second ahead.
// The key holds that end, in microseconds by Redis's clock, so that the replicas' clocks do not matter.
var takeTurn = redis.NewScript(1, `
	local time = redis.call("TIME")
	local now = time[1] * 1e6 + time[2]
	local ends = math.max(tonumber(redis.call("GET", KEYS[1])) or 0, now) + math.floor(1e6 / ARGV[1])
	if ends > now + 1e6 then
		return 0
	end
	redis.call("SET", KEYS[1], string.format("%.0f", ends), "EX", 2)
	return 1`)

// sharedRate counts each user's requests in Redis, for all replicas together. A nil one allows everything.
type sharedRate struct {
	pool     *redis.Pool
	patience time.Duration
	log      zerolog.Logger
	// restsUntil is in Unix nanoseconds.
	restsUntil atomic.Int64
}

// openSharedRate returns nil if there is no address. It sends nothing yet.
func openSharedRate(address string, log zerolog.Logger) (*sharedRate, error) {
	if address == "" {
		return nil, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "redis" && parsed.Scheme != "rediss") || parsed.Host == "" {
		// The parser's error would quote the password.
		return nil, errors.New("--redis must look like redis://[:PASSWORD@]HOST:PORT[/DATABASE], or rediss:// for TLS")
	}
	return &sharedRate{patience: redisPatience, log: log, pool: &redis.Pool{
		DialContext: func(ctx context.Context) (redis.Conn, error) { return redis.DialURLContext(ctx, address) },
		MaxIdle:     redisConnections, MaxActive: redisConnections, Wait: true, IdleTimeout: time.Minute,
	}}, nil
}

// allow counts one request. While Redis is down it allows all, and each replica's own count still binds.
func (s *sharedRate) allow(user string, rate int) bool {
	if s == nil || time.Now().UnixNano() < s.restsUntil.Load() {
		return true
	}
	allowed, err := s.ask(user, rate)
	if err != nil {
		s.restsUntil.Store(time.Now().Add(redisRest).UnixNano())
		s.log.Warn().Err(err).Msg("Redis does not answer, so rates count for each replica")
		return true
	}
	return allowed
}

func (s *sharedRate) ask(user string, rate int) (allowed bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.patience)
	defer cancel()
	conn, err := s.pool.GetContext(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	return redis.Bool(takeTurn.DoContext(ctx, conn, "towline:rate:"+user, rate))
}

func (s *sharedRate) close() error {
	if s == nil {
		return nil
	}
	return s.pool.Close()
}
