# The one step before the first `ray up cluster.yaml`; see docs/aws.md.
# Name the stack like the cluster: the head's rights and the launch templates go by that name.
AWSTemplateFormatVersion: "2010-09-09"
Description: Security group, roles and launch templates for a QA Study cluster

Parameters:
  SshCidr:
    Type: String
    Description: The only addresses that may reach the cluster, over SSH. Usually your public address with /32.
    AllowedPattern: '^([0-9]{1,3}\.){3}[0-9]{1,3}/(2[4-9]|3[0-2])$'
    ConstraintDescription: must be an IPv4 range from /24 to /32, such as your public address followed by /32
  BackupBucket:
    Type: String
    Description: The name of an existing bucket that the head may use for storage.backup. Empty for none.
    Default: ""
    AllowedPattern: '^([a-z0-9][a-z0-9.-]{2,62})?$'
    ConstraintDescription: must be the name of one bucket, without s3://
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: The SSM parameter that names the image. One for all nodes, as Ray needs the same Python on each.
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id

Conditions:
  HasBucket: !Not [!Equals [!Ref BackupBucket, ""]]

Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one range, and all traffic between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshCidr}

  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Group.GroupId
      SourceSecurityGroupId: !GetAtt Group.GroupId
      IpProtocol: "-1"

  # No rights: a worker gets its data from the head and sends its results there.
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListInstances  # EC2 cannot narrow a listing to some instances
                Effect: Allow
                Action: ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringEquals: {"aws:RequestedRegion": !Ref "AWS::Region"}
              # A launch needs the right to every resource that it touches, so these three hold together.
              - Sid: LaunchIntoThisCluster
                Effect: Allow
                Action: ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:RequestTag/ray-cluster-name": !Ref "AWS::StackName"}
              - Sid: LaunchWithTheseParts
                Effect: Allow
                Action: ec2:RunInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Group.GroupId}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/${Image}
              - Sid: LaunchAmazonsImages  # an update of the stack moves Image on, while a running head keeps its own
                Effect: Allow
                Action: ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                Condition:
                  StringEquals: {"ec2:Owner": amazon}
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
                Condition:
                  StringEquals: {"ec2:CreateAction": RunInstances}
              - Sid: ManageThisCluster
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/ray-cluster-name": !Ref "AWS::StackName"}
              - Sid: PassTheWorkerRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt WorkerRole.Arn
              - Sid: FirstSpotRequest  # an account's first spot request makes EC2's own role for spot
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}

  Backup:
    Type: AWS::IAM::Policy
    Condition: HasBucket
    Properties:
      PolicyName: backup
      Roles: [!Ref HeadRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetBucketLocation"]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BackupBucket}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BackupBucket}/*

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref HeadRole]

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref WorkerRole]

  # These let cluster.yaml go by names, where it would need ids that differ in each account and region.
  # Without them `ray up` fails, whereas for a group named in cluster.yaml Ray would make an open one.
  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: !Sub ${AWS::StackName}-head
      LaunchTemplateData:
        ImageId: !Ref Image
        SecurityGroupIds: [!GetAtt Group.GroupId]
        IamInstanceProfile: {Arn: !GetAtt HeadProfile.Arn}
        MetadataOptions: {HttpTokens: required}

  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: !Sub ${AWS::StackName}-worker
      LaunchTemplateData:
        ImageId: !Ref Image
        SecurityGroupIds: [!GetAtt Group.GroupId]
        IamInstanceProfile: {Arn: !GetAtt WorkerProfile.Arn}
        MetadataOptions: {HttpTokens: required}
