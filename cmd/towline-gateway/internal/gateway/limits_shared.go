package gateway

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
)

// Every request waits for Redis, so one that is slow is given up quickly, and left alone for a while.
const (
	redisPatience = time.Second
	redisRest     = 5 * time.Second
)

// sharedRate counts each user's requests in Redis, for all replicas together. A nil one allows everything.
type sharedRate struct {
	client  *redis.Client
	limiter *redis_rate.Limiter
	log     zerolog.Logger
	// restsUntil is in Unix nanoseconds.
	restsUntil atomic.Int64
}

// openSharedRate returns nil if there is no URL. It sends nothing yet.
func openSharedRate(url string, log zerolog.Logger) (*sharedRate, error) {
	if url == "" {
		return nil, nil
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		// The library's error may quote the password.
		return nil, errors.New("--redis must look like redis://[:PASSWORD@]HOST:PORT[/DATABASE], or rediss:// for TLS")
	}
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1 // a repeat could count a request twice
	options.DialerRetries = 1
	client := redis.NewClient(options)
	return &sharedRate{client: client, limiter: redis_rate.NewLimiter(client), log: log}, nil
}

// allow counts one request. While Redis is down it allows all, and each replica's own count still binds.
func (s *sharedRate) allow(user string, limit redis_rate.Limit) bool {
	if s == nil || time.Now().UnixNano() < s.restsUntil.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), redisPatience)
	defer cancel()
	result, err := s.limiter.Allow(ctx, "towline:"+user, limit)
	if err != nil {
		s.restsUntil.Store(time.Now().Add(redisRest).UnixNano())
		s.log.Warn().Err(err).Msg("Redis does not answer, so rates count for each replica")
		return true
	}
	return result.Allowed > 0
}

func (s *sharedRate) close() error {
	if s == nil {
		return nil
	}
	return s.client.Close()
}
