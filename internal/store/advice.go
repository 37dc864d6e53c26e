package store

import (
	"errors"
	"fmt"
	"io/fs"
)

// cloud has the words in which the advice differs from one cloud to the next.
type cloud struct {
	credentials string
	address     string
	retrieval   string
}

var clouds = map[string]cloud{
	"s3": {
		credentials: "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the profile or role in use",
		address:     "?endpoint= and ?region= in the location (a server other than AWS needs ?endpoint=, and most need use_path_style=true)",
		retrieval:   "aws s3api restore-object",
	},
	"gs": {
		credentials: "GOOGLE_APPLICATION_CREDENTIALS, or the service account in use",
		address:     "that STORAGE_EMULATOR_HOST is not set by mistake",
	},
	"azblob": {
		credentials: "AZURE_STORAGE_ACCOUNT with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or the identity in use",
		address:     "the account's name, in AZURE_STORAGE_ACCOUNT or ?storage_account=",
		retrieval:   "az storage blob set-tier",
	},
}

// Advice returns the next step after a bucket's failure, or "" for any other error and for a file that does not exist.
func Advice(err error) string {
	e, ok := errors.AsType[cloudError](err)
	if !ok {
		return ""
	}
	location := e.bucket.location
	c := clouds[location.Scheme]
	switch {
	case e.Is(fs.ErrNotExist):
		return ""
	case e.Is(ErrNoBucket):
		return fmt.Sprintf("check that the bucket %s exists, and check %s", location.Host, c.address)
	case e.Is(ErrArchived):
		return e.bucket.retrieval()
	case e.Is(errCredentials):
		return "check the credentials: " + c.credentials
	case e.Is(errSettings):
		return "check the location's parameters, and the credentials: " + c.credentials
	case e.Is(errRefused):
		return "allow that action for these credentials in the bucket's policy, or use other credentials: " + c.credentials
	case e.Is(errRegion):
		return adviseOnRegion(answerIn(e.cause).region)
	case e.Is(errClock):
		return "set this machine's clock, and run the command again"
	case e.Is(errCertificate) && location.Scheme == "s3":
		return "check the host name in ?endpoint=; for a private CA, add ca=FILE to the location's parameters"
	case e.Is(errCertificate):
		return "if requests go through a proxy with a private CA, name that CA's file in SSL_CERT_FILE"
	case e.Is(errLookUp):
		return "check this machine's DNS, and check " + c.address
	case e.Is(errLocked):
		return "keep backups for at least as long as the bucket's policy does, with --keep-within"
	case e.Is(errStalled):
		return "check the network between this machine and the store; a slow link needs a longer --store-timeout"
	}
	return "check that the store's server is up and can be reached from this machine, and check " + c.address
}

// adviseOnRegion is for a request that failed although the region which the server named, if any, was tried.
func adviseOnRegion(region string) string {
	if region == "" {
		return "the server does not name the bucket's region, so give it in the location's parameters, as region=NAME"
	}
	return fmt.Sprintf("the bucket is in the region %s, which this endpoint does not serve; correct ?endpoint= or AWS_ENDPOINT_URL, or for AWS remove it", region)
}

func (b *bucket) retrieval() string {
	return fmt.Sprintf("retrieve the archived files with %q, which can take hours, and then run the command again", clouds[b.location.Scheme].retrieval)
}

// Retrieval says how the archived files under a path become readable again.
func (p Path) Retrieval() string {
	if b, ok := p.driver.(*bucket); ok {
		return b.retrieval()
	}
	return ""
}
