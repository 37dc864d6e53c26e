package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// CheckHeartbeat returns an error for an address that Heartbeat could not use.
func CheckHeartbeat(address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("give a URL that starts with https:// or http://")
	}
	return nil
}

// Heartbeat sends a GET, and tries three times. Whoever knows the URL can silence the alarm, so it is in no error and no log.
func Heartbeat(ctx context.Context, address string) (err error) {
	for attempt := range 3 {
		if err := wait.Sleep(ctx, time.Duration(attempt)*time.Second); err != nil {
			return err
		}
		if err = get(ctx, address); err == nil {
			break
		}
	}
	return err
}

func get(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	var response *http.Response
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	if withURL, failed := errors.AsType[*url.Error](err); failed {
		return withURL.Err
	} else if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the server answered with the status %d", response.StatusCode)
	}
	return nil
}
