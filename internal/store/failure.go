package store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"google.golang.org/api/googleapi"
)

// kindError is a class of failures, which may be part of wider ones.
type kindError struct {
	text   string
	within []error
}

func newKind(text string, within ...error) error { return &kindError{text, within} }

func (k *kindError) Error() string   { return k.text }
func (k *kindError) Unwrap() []error { return k.within }

var (
	// ErrUnavailable marks a failure of the bucket or of the network, which says nothing about the files in it.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrNoBucket is not fs.ErrNotExist, since a bucket that cannot be found does not show that a file is gone.
	ErrNoBucket = newKind("the server has no such bucket", ErrUnavailable)
	// ErrArchived marks a file that must be retrieved from an archive tier before it can be read.
	ErrArchived = newKind("the file is in an archive tier", ErrUnavailable)

	errRefused     = newKind("the store refused the request", ErrUnavailable, fs.ErrPermission)
	errCredentials = newKind("the credentials are missing or wrong", ErrUnavailable)
	errSettings    = newKind("the store's client cannot be set up", ErrUnavailable)
	errRegion      = newKind("the bucket is in another region", ErrUnavailable)
	errClock       = newKind("this machine's clock differs from the store's", ErrUnavailable)
	errCertificate = newKind("the store's certificate is not trusted", ErrUnavailable)
	errLookUp      = newKind("the store's host name is not known to DNS", ErrUnavailable)
	errLocked      = newKind("the bucket's retention policy protects the file", ErrUnavailable)
	errStalled     = newKind("the store moved no data within the timeout, in two attempts", ErrUnavailable)
)

// answer is what a server said to a request that failed. It is empty if no server answered.
type answer struct {
	status int
	code   string
	// noFile and noBucket are true only if the server said so in its own protocol. A proxy can send a bare 404 too.
	noFile   bool
	noBucket bool
	// region is where S3 says that the bucket is.
	region string
	// redirected is true if the client followed a redirect to get this answer.
	redirected bool
}

var (
	regionName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	expectedRegion = regexp.MustCompile(`expecting '([^']+)'`)
)

// validRegion returns "" for any text that is not a region's name, since the name becomes part of a host name.
func validRegion(name string) string {
	if !regionName.MatchString(name) {
		return ""
	}
	return name
}

// answerIn reads each cloud's own error. gocloud's codes are of no use here: its "not found" also stands for
// Google's 403, a host name that Azure's client cannot look up, and a missing bucket.
func answerIn(err error) answer {
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return answer{status: azure.StatusCode, code: azure.ErrorCode, noFile: azure.ErrorCode == "BlobNotFound"}
	}
	// Google's client takes any 404 for one of its two errors. Only an answer in the service's own form has a message.
	if google, ok := errors.AsType[*googleapi.Error](err); ok {
		genuine := google.Message != ""
		return answer{
			status: google.Code, noFile: genuine && errors.Is(err, storage.ErrObjectNotExist),
			noBucket: genuine && errors.Is(err, storage.ErrBucketNotExist),
		}
	}
	// For a download, the client keeps no details of a 404.
	if errors.Is(err, storage.ErrObjectNotExist) {
		return answer{status: http.StatusNotFound, noFile: true}
	}
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || response.Response == nil || response.Response.Response == nil {
		return answer{}
	}
	a := answer{status: response.HTTPStatusCode(), region: response.Response.Header.Get("X-Amz-Bucket-Region")}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		a.code = api.ErrorCode()
		if match := expectedRegion.FindStringSubmatch(api.ErrorMessage()); match != nil {
			a.region = cmp.Or(a.region, match[1])
		}
	}
	a.region = validRegion(a.region)
	a.redirected = response.Response.Request != nil && response.Response.Request.Response != nil
	// The answer to a HEAD request has no body, and so no code.
	operation, ok := errors.AsType[*smithy.OperationError](err)
	isHead := ok && operation.Operation() == "HeadObject"
	a.noFile = a.code == "NoSuchKey" || a.code == "NoSuchUpload" || isHead && a.status == http.StatusNotFound
	return a
}

// kindOfCode has S3's and Azure's error codes that say more than their status.
var kindOfCode = map[string]error{
	"NoSuchBucket":                       ErrNoBucket,
	"ContainerNotFound":                  ErrNoBucket,
	"InvalidObjectState":                 ErrArchived,
	"BlobArchived":                       ErrArchived,
	"BlobBeingRehydrated":                ErrArchived,
	"InvalidAccessKeyId":                 errCredentials,
	"SignatureDoesNotMatch":              errCredentials,
	"ExpiredToken":                       errCredentials,
	"InvalidToken":                       errCredentials,
	"AuthenticationFailed":               errCredentials,
	"PermanentRedirect":                  errRegion,
	"InvalidRegion":                      errRegion,
	"IllegalLocationConstraintException": errRegion,
	"RequestTimeTooSkewed":               errClock,
	"BlobImmutableDueToPolicy":           errLocked,
	"BlobImmutableDueToLegalHold":        errLocked,
}

// The clients' chains of credentials have no error types in common.
var credentialFailure = regexp.MustCompile(`get credentials: |DefaultAzureCredential|oauth2: `)

// kindOf returns ErrUnavailable itself for a failure that is worth a retry.
func kindOf(err error) error {
	a := answerIn(err)
	lookUp, lookUpFailed := errors.AsType[*net.DNSError](err)
	switch {
	// This comes first, since the status is then that of the service which hands out credentials.
	case credentialFailure.MatchString(err.Error()):
		return errCredentials
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errCertificate
	case lookUpFailed && lookUp.IsNotFound:
		return errLookUp
	case a.noFile:
		return fs.ErrNotExist
	case a.noBucket:
		return ErrNoBucket
	case kindOfCode[a.code] != nil:
		return kindOfCode[a.code]
	case a.region != "" && (a.status == http.StatusMovedPermanently || a.code == "AuthorizationHeaderMalformed"):
		return errRegion
	case a.status == http.StatusUnauthorized:
		return errCredentials
	case a.status == http.StatusForbidden:
		return errRefused
	}
	return ErrUnavailable
}

// cloudError is a client's error, on one line, and of a kind that callers know.
type cloudError struct {
	kind, cause error
	bucket      *bucket
}

func (e cloudError) Is(target error) bool { return errors.Is(e.kind, target) }

// gocloudsCode is left out of messages, since it says "NotFound" for many other errors.
var gocloudsCode = regexp.MustCompile(`^blob (\(key ".*?"\) )?\(code=\w+\): `)

// urlQuery is left out too, since a signed URL has its signature there.
var urlQuery = regexp.MustCompile(`(://[^\s?]*)\?[^\s"]*`)

func (e cloudError) Error() string {
	words := strings.Fields(urlQuery.ReplaceAllString(e.explain(), "$1"))
	// Azure's client draws lines of dashes.
	words = slices.DeleteFunc(words, func(word string) bool { return strings.Trim(word, "-") == "" })
	return fmt.Sprintf("%v: %.500s", e.kind, strings.Join(words, " "))
}

// explain names the endpoint and the cause, without the client's own wrapping where it can.
func (e cloudError) explain() string {
	text := gocloudsCode.ReplaceAllString(e.cause.Error(), "")
	// The request that failed then went to the service which hands out credentials, and only the client's text says so.
	if credentialFailure.MatchString(text) {
		return text
	}
	if request, ok := errors.AsType[*url.Error](e.cause); ok {
		if u, err := url.Parse(request.URL); err == nil {
			return fmt.Sprintf("the request to %s://%s failed: %v", u.Scheme, u.Host, request.Err)
		}
	}
	operation, isS3 := errors.AsType[*smithy.OperationError](e.cause)
	response, answered := errors.AsType[*smithyhttp.ResponseError](e.cause)
	if !isS3 || !answered {
		return text
	}
	if response.Response == nil || response.Response.Response == nil || response.Response.Request == nil {
		return response.Err.Error()
	}
	cause := response.Err.Error()
	if api, ok := errors.AsType[smithy.APIError](e.cause); ok {
		cause = strings.TrimSuffix(api.ErrorCode()+": "+api.ErrorMessage(), ": ")
	}
	u := response.Response.Request.URL
	return fmt.Sprintf("%s://%s answered %s with HTTP %d: %s", u.Scheme, u.Host, operation.Operation(), response.HTTPStatusCode(), cause)
}
