package servers

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Bucket is an empty bucket on a server of the test's own.
type Bucket struct {
	// Link is nil for a folder, and behind a gate.
	Link *Link
	// Env has the credentials, as NAME=VALUE. It also keeps every cloud's client from looking for others.
	Env []string
	// Archive moves a file to the archive tier. It is nil if the server has none.
	Archive func(key string)

	format string
}

// URL returns the location of a folder in the bucket.
func (b Bucket) URL(folder string) string { return strings.Replace(b.format, "FOLDER", folder, 1) }

// The made-up credentials of every server.
const (
	AccessKey = "tester"
	SecretKey = "made-up-secret-key"
)

func isolated(env ...string) []string {
	// Tests that run side by side each append to the result.
	return slices.Clip(slices.Concat([]string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_SESSION_TOKEN=", "AWS_ENDPOINT_URL=", "AWS_CA_BUNDLE=",
		"GCE_METADATA_HOST=127.0.0.1:1", "AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGE_SAS_TOKEN=",
	}, env))
}

// Folder is a store on this machine.
func Folder(t testing.TB) Bucket { return Bucket{format: t.TempDir() + "/FOLDER"} }

// SeaweedCommand runs an S3 server that has only its S3 port on the given address. It takes eight ports.
func SeaweedCommand(t testing.TB, address string, ports []int) []string {
	dir := t.TempDir()
	identities := fmt.Sprintf(`{"identities":[
{"name":"admin","credentials":[{"accessKey":%q,"secretKey":%[2]q}],"actions":["Admin","Read","Write","List","Tagging"]},
{"name":"writer","credentials":[{"accessKey":"writer","secretKey":%[2]q}],"actions":["Write"]}]}`, AccessKey, SecretKey)
	check(t, os.WriteFile(dir+"/s3.json", []byte(identities), 0o600))
	command := []string{
		Tool(t, "weed"), "-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=10MiB", "-master.electionTimeout=200ms", "-master.heartbeatInterval=50ms",
		"-filer.localSocket=" + dir + "/f", "-s3.localSocket=" + dir + "/s",
		"-s3", "-s3.ip.bind=" + address, "-s3.config=" + dir + "/s3.json", "-s3.port.iceberg=0",
	}
	for i, name := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		command = append(command, fmt.Sprintf("-%s=%d", name, ports[i]))
	}
	return command
}

// S3 starts SeaweedFS. The client is for what the product never does, such as making buckets.
func S3(t testing.TB) (Bucket, *s3.Client) {
	ports := freePorts(t, 8)
	start(t, SeaweedCommand(t, "127.0.0.1", ports)...)
	return awaitS3(t, "SeaweedFS", fmt.Sprint("127.0.0.1:", ports[0]), "us-east-1")
}

// MinIO starts a server that takes only requests for its own region. The bucket's URL and variables do not name that region.
func MinIO(t testing.TB) Bucket {
	const region = "eu-west-1"
	address, home := fmt.Sprint("127.0.0.1:", freePorts(t, 1)[0]), t.TempDir()
	// MinIO would ask its maker for updates. An empty environment keeps out any setting that names another server.
	start(t, "env", "-i", "HOME="+home, "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off", "MINIO_SITE_REGION="+region,
		"MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+SecretKey, Tool(t, "minio"), "server", "--quiet", "--address", address, t.TempDir())
	bucket, _ := awaitS3(t, "MinIO", address, region)
	return bucket
}

func awaitS3(t testing.TB, server, address, region string) (Bucket, *s3.Client) {
	client := s3.New(s3.Options{
		BaseEndpoint: aws.String("http://" + address), Region: region, UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
	})
	await(t, server, func() error {
		_, _ = client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String("backups")})
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: aws.String("backups"), Key: aws.String("ready"), Body: strings.NewReader(strings.Repeat("x", 1<<20))})
		return err
	})
	link := newLink(t, address)
	return Bucket{
		Link: link, Env: isolated("AWS_ACCESS_KEY_ID="+AccessKey, "AWS_SECRET_ACCESS_KEY="+SecretKey),
		format: "s3://backups/FOLDER?endpoint=http://" + link.Address + "&use_path_style=true",
	}, client
}

// Azure starts Azurite.
func Azure(t testing.TB) Bucket {
	port, key := freePorts(t, 1)[0], base64.StdEncoding.EncodeToString([]byte(SecretKey))
	start(t, "env", "AZURITE_ACCOUNTS="+AccessKey+":"+key, Tool(t, "azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", fmt.Sprint(port),
		"--location", t.TempDir(), "--silent", "--skipApiVersionCheck", "--disableTelemetry")
	address := fmt.Sprint("127.0.0.1:", port)
	await(t, "Azurite", answers("http://"+address))
	credential, err := azblob.NewSharedKeyCredential(AccessKey, key)
	check(t, err)
	client, err := azblob.NewClientWithSharedKeyCredential("http://"+address+"/"+AccessKey, credential, nil)
	check(t, err)
	_, err = client.CreateContainer(t.Context(), "backups", nil)
	check(t, err)
	link := newLink(t, address)
	return Bucket{
		Link: link, Env: isolated("AZURE_STORAGE_ACCOUNT="+AccessKey, "AZURE_STORAGE_KEY="+key),
		format: "azblob://backups/FOLDER?protocol=http&localemu=true&domain=" + link.Address,
		Archive: func(key string) {
			if _, err := client.ServiceClient().NewContainerClient("backups").NewBlobClient(key).SetTier(t.Context(), blob.AccessTierArchive, nil); err != nil {
				t.Error(err)
			}
		},
	}
}

// Google builds and starts fake-gcs-server.
func Google(t testing.TB) Bucket {
	program, data := Build(t, "github.com/fsouza/fake-gcs-server"), t.TempDir()
	check(t, os.Mkdir(data+"/backups", 0o700))
	port := freePorts(t, 1)[0]
	address := fmt.Sprint("127.0.0.1:", port)
	link := newLink(t, address)
	start(t, program, "-scheme=http", "-host=127.0.0.1", fmt.Sprint("-port=", port), "-backend=memory", "-data="+data,
		"-public-host="+link.Address, "-external-url=http://"+link.Address, "-log-level=error")
	await(t, "the GCS emulator", answers("http://"+address))
	return Bucket{Link: link, Env: isolated("STORAGE_EMULATOR_HOST=" + link.Address), format: "gs://backups/FOLDER"}
}
